#include "collectors/program/roctx.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "collectors/program/launcher.h"

namespace nccltap {
namespace {

// rocTX cannot be asked whether anything listens, and PyTorch and RCCL always load it.
bool is_under_amds_profiler() {
  constexpr std::array kPreloads{"roctx", "roctracer", "rocprof", "omnitrace"};
  const std::string_view preloads = variable("LD_PRELOAD");
  return !variable("ROCP_TOOL_LIBRARIES").empty() || !variable("HSA_TOOLS_LIB").empty() ||
         std::ranges::any_of(kPreloads, [&](const char* name) {
           return preloads.find(name) != std::string_view::npos;
         });
}

}  // namespace

// The first that was loaded: rocprofv3 preloads its own, and does not hear the job's libroctx64.
Roctx Roctx::under_profiler(FindSymbol find) {
  if (!is_under_amds_profiler()) {
    return {};
  }
  return {.push = reinterpret_cast<decltype(push)>(find("roctxRangePushA")),
          .pop = reinterpret_cast<decltype(pop)>(find("roctxRangePop")),
          .start = reinterpret_cast<decltype(start)>(find("roctxRangeStartA")),
          .stop = reinterpret_cast<decltype(stop)>(find("roctxRangeStop"))};
}

}  // namespace nccltap
