#include "hip/hip_call.h"

#include <cstdlib>
#include <map>
#include <string>

#include "core/immortal.h"

namespace gpusim::hip {
namespace {

Api api_of_file(const std::string& path) {
  const std::string name = path.substr(path.rfind('/') + 1);
  if (name.starts_with("librccl"))
    return Api::nccl;
  const char* preloads = std::getenv("LD_PRELOAD");
  const bool is_preloaded = !name.empty() && preloads != nullptr &&
                            std::string_view(preloads).find(name) != std::string::npos;
  return is_preloaded ? Api::driver : Api::runtime;
}

}  // namespace

bool is_at_least(int major, int minor) {
  return settings().hip_version >= (major * 100 + minor) * 100'000;
}

Api api_of_caller(Entry entry) {
  auto& known = immortal<std::map<const void*, Api>>();
  const auto [found, is_new] = known.try_emplace(entry.return_address);
  if (is_new)
    found->second = api_of_file(file_containing(entry.return_address));
  return found->second;
}

Api api_of_caller(Entry entry, bool is_tools_own) {
  const Api api = api_of_caller(entry);
  return api == Api::driver && !is_tools_own ? Api::runtime : api;
}

// Before HIP 7 it is that of the last call. From then on a failure stays until it is read.
Status remember(Status status) {
  if (!is_at_least(7, 0) || (status != Status::success && status != Status::not_ready))
    this_caller().last_runtime_error = status;
  return status;
}

}  // namespace gpusim::hip
