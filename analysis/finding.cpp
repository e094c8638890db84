#include "analysis/finding.h"

#include <algorithm>
#include <array>
#include <cstddef>

#include "analysis/step_costs.h"

namespace nccltap::analysis {
namespace {

constexpr auto kFindingKinds = std::to_array<std::string_view>(
    {"mismatch", "hang", "error", "straggler", "slow_group", "slowdown", "incident"});
static_assert(kFindingKinds.size() == static_cast<std::size_t>(FindingKind::incident) + 1);

constexpr auto kCauseNames = std::to_array<std::string_view>({"unknown",
                                                              "never_called",
                                                              "queued_behind_gpu_work",
                                                              "stuck_in_call",
                                                              "all_entered",
                                                              "stuck_in_init",
                                                              "died",
                                                              "exited",
                                                              "no_file",
                                                              "deadlock",
                                                              "unmatched_transfer",
                                                              "extra_call",
                                                              "different_ids",
                                                              "op",
                                                              "count",
                                                              "dtype",
                                                              "redop",
                                                              "root",
                                                              "graph",
                                                              "cpu_late",
                                                              "gpu_busy",
                                                              "inside_call",
                                                              "slow_transfer",
                                                              "nccl_error"});
static_assert(kCauseNames.size() == static_cast<std::size_t>(Cause::nccl_error) + 1);

constexpr auto kMoments = std::to_array<std::string_view>(
    {"odd_call", "call", "last_call", "stall", "end", "other_thread", "slow"});
static_assert(kMoments.size() == static_cast<std::size_t>(Moment::slow) + 1);

constexpr auto kActions =
    std::to_array<std::string_view>({"fix_code", "restart", "exclude_hosts", "investigate"});
static_assert(kActions.size() == static_cast<std::size_t>(Action::investigate) + 1);

constexpr auto kCulprits = std::to_array<std::string_view>({"host", "program", "shared", "nobody"});
static_assert(kCulprits.size() == static_cast<std::size_t>(Culprit::nobody) + 1);

constexpr auto kLossKinds = std::to_array<std::string_view>(
    {"uneven_work", "heavy_stage", "pipeline_bubble", "exposed_transfer"});
static_assert(kLossKinds.size() == static_cast<std::size_t>(LossKind::exposed_transfer) + 1);

}  // namespace

bool follows_from_mismatch(const Finding& finding) {
  return finding.kind == FindingKind::hang &&
         is_any_of(finding.cause, Cause::op, Cause::count, Cause::dtype, Cause::redop, Cause::root);
}

bool has_slow_code(const Finding& finding) {
  return std::ranges::any_of(finding.parties,
                             [](const Party& party) { return !party.whereabouts.empty(); });
}

std::string_view name_of(Action action) {
  return kActions[static_cast<std::size_t>(action)];
}

std::string_view name_of(Culprit culprit) {
  return kCulprits[static_cast<std::size_t>(culprit)];
}

std::string_view name_of(LossKind kind) {
  return kLossKinds[static_cast<std::size_t>(kind)];
}

std::string_view name_of(FindingKind kind) {
  return kFindingKinds[static_cast<std::size_t>(kind)];
}

std::string_view name_of(Cause cause) {
  return kCauseNames[static_cast<std::size_t>(cause)];
}

std::string_view name_of(Moment moment) {
  return kMoments[static_cast<std::size_t>(moment)];
}

}  // namespace nccltap::analysis
