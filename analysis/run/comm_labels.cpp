#include "analysis/run/comm_labels.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>
#include <vector>

#include "model/comm_name.h"

namespace nccltap::analysis {

void label_communicators(ScannedJob& job, const Stages& stages) {
  Layout& layout = job.layout;
  std::vector<ProcessGroup*> groups(layout.groups.size());
  std::iota(groups.begin(), groups.end(), layout.groups.data());
  // Frameworks make many groups that they never use.
  std::ranges::stable_partition(groups, [&](const ProcessGroup* group) {
    return std::ranges::any_of(group->endpoints,
                               [&](int endpoint) { return job.scan.endpoints[endpoint].ops > 0; });
  });
  std::map<std::pair<std::string, std::vector<int>>, int> twins;
  for (ProcessGroup* const group : groups) {
    CommLabel& label = group->label;
    label.own_name = own_name_in(group->name);
    label.is_world = group->size == layout.ranks_expected;
    const int stage = stages.stage_of(layout.endpoints[group->endpoints.front()].rank);
    const auto is_in_stage = [&](int endpoint) {
      return stages.stage_of(layout.endpoints[endpoint].rank) == stage;
    };
    if (stages.count() > 1 && group->size > 1 &&
        group->size == std::ssize(stages.ranks_in(stage)) &&
        std::ranges::all_of(group->endpoints, is_in_stage)) {
      label.stage = stage;
    }
    label.twin = ++twins[{label.own_name, layout.globals_of(*group)}];
  }
}

}  // namespace nccltap::analysis
