#include "report/sentences/correlation_notes.h"

#include <algorithm>
#include <functional>

#include "report/sentences/wording.h"

namespace nccltap::report {
namespace {

using Test = std::function<bool(const analysis::CorrelatedProfile&)>;

// Empty if there are none.
std::string processes_where(const analysis::Correlation& correlation, const Test& holds) {
  std::vector<std::string> names;
  for (const analysis::CorrelatedProfile& entry : correlation.profiles) {
    if (holds(entry)) {
      const std::optional<std::int64_t> pid = entry.profile.pid;
      names.push_back(entry.profile.file.filename().string() +
                      (pid ? " (pid " + std::to_string(*pid) + ")" : ""));
    }
  }
  return names.empty() ? "" : list_text(names);
}

bool has_untimed_replays(const analysis::CorrelatedProfile& entry) {
  return std::ranges::any_of(entry.launches, [&](const analysis::CorrelatedLaunch& launch) {
    return entry.process != nullptr && entry.own_rows == nullptr && !launch.kernels.empty() &&
           entry.profile.nccl_kernels[launch.kernels.front()].graph_launch &&
           !launch.calls.front().gpu_start_ns;
  });
}

}  // namespace

std::vector<std::string> notes_on(const analysis::Correlation& correlation) {
  std::vector<std::string> notes;
  const auto note = [&](const Test& holds, const std::string& before, const std::string& after) {
    if (const std::string names = processes_where(correlation, holds); !names.empty()) {
      notes.push_back(before + names + after);
    }
  };
  note([&](const auto& entry) { return correlation.run != nullptr && entry.process == nullptr; },
       "No process of the run fits ",
       ". It may be of another run (see --run), of a rank or a time that was not recorded, or too "
       "short to be placed without our NVTX ranges.");
  note([](const auto& entry) { return entry.profile.nccl_kernels.empty(); },
       "There are NCCL calls but no NCCL kernels in ",
       ", so nothing can be said of exposure. Profile on a GPU, with --trace=cuda,nvtx.");
  note([](const auto& entry) { return entry.profile.has_opaque_graphs; },
       "The kernels inside CUDA graphs are missing from ",
       ". Profile with --cuda-graph-trace=node.");
  note(has_untimed_replays, "The run has no times for the calls of CUDA graph replays in ",
       ". Their kernels can be joined only with captured calls, by order. With NCCL, "
       "NCCL_TAP_TIMING=kernel times each replayed call.");
  note([](const auto& entry) { return entry.process != nullptr && !entry.clock; },
       "Only the order of kernels could be compared for ", ", and its clock is not aligned.");
  return notes;
}

}  // namespace nccltap::report
