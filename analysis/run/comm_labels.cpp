#include "analysis/run/comm_labels.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>
#include <vector>

namespace nccltap::analysis {
namespace {

// PyTorch names a group by a counter or a hash, and a split by its parent's name and its ranks.
bool is_generated(std::string_view name) {
  constexpr std::size_t kShortestHash = 16;
  const auto has_only = [name](std::string_view letters) {
    return name.find_first_not_of(letters) == std::string_view::npos;
  };
  return has_only("0123456789") || (name.size() >= kShortestHash && has_only("0123456789abcdef"));
}

}  // namespace

std::string own_name_in(std::string_view name) {
  constexpr std::string_view kOfMesh = "mesh_";
  // Its description comes first: before a colon for NCCL, and before a space from our importers.
  for (std::size_t end = name.find_first_of(": "); end != std::string_view::npos;
       end = name.find_first_of(": ", end + 1)) {
    const std::string_view rest = name.substr(end + 1);
    if (is_generated(rest.substr(0, rest.find(':')))) {
      name = name.substr(0, end);
      break;
    }
  }
  name.remove_prefix(name.starts_with(kOfMesh) ? kOfMesh.size() : 0);
  const bool is_pytorchs = is_generated(name) || name.ends_with(":split") ||
                           is_any_of(name, "default_pg", "default", "undefined");
  return std::string(is_pytorchs ? "" : name);
}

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
