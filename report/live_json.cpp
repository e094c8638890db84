#include <array>

#include "report/findings_json.h"
#include "report/live.h"

namespace nccltap::report {

std::string_view name_of(JobState state) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"waiting", "unknown", "running", "idle", "stalled", "hung", "silent", "exited"});
  static_assert(kNames.size() == static_cast<std::size_t>(JobState::exited) + 1);
  return kNames[static_cast<std::size_t>(state)];
}

std::string json_line_of(const LiveStatus& status) {
  const auto without_stacks = [](const auto& finding) { return finding_json(finding, {}); };
  return one_line_of({{"schema", 1},
                      {"time_ns", status.time_ns},
                      {"dir", status.folder},
                      {"state", name_of(status.state)},
                      {"final", status.is_final},
                      {"findings", list_json(status.findings, without_stacks)},
                      {"ranks_alive", status.ranks_alive},
                      {"ranks_exited", status.ranks_exited},
                      {"silent_ranks", status.silent_ranks},
                      {"missing_ranks", status.missing_ranks},
                      {"calls", calls_so_far(status)},
                      {"errors", status.errors},
                      {"longest_unfinished_ns", status.longest_unfinished_ns},
                      {"step_ns", status.steps ? Json(status.steps->mean_ns) : Json()},
                      {"unreadable", status.problems}}) +
         '\n';
}

std::string json_line_of(const analysis::Finding& finding, const LiveStatus& status) {
  Json json = finding_json(finding, {});
  json["dir"] = status.folder;
  return one_line_of(json) + '\n';
}

}  // namespace nccltap::report
