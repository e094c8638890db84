#include "analysis/faults/failed_exits.h"

#include <algorithm>
#include <csignal>
#include <ranges>

#include "analysis/run/mentions.h"

namespace nccltap::analysis {
namespace {

// Nothing if it ended well, or because it was asked to.
std::optional<std::int64_t> failure_ns(const Endings& endings, int rank) {
  const Ending& ending = endings.of(rank);
  // Without `nccltap run`, that error is all that tells a crash from a kill.
  const bool crashed = ending.had_gpu_error && !ending.exited;
  if (ending.was_asked_to_stop() || (!ending.failed() && !ending.signal && !crashed)) {
    return std::nullopt;
  }
  if (ending.died_ns) {
    return ending.died_ns;
  }
  if (endings.stop_ns() && ending.last_ns > endings.stop_ns()) {
    return std::nullopt;
  }
  return crashed ? ending.last_ns : ending.left_ns;
}

// Whether `other` was spared what happened to `first`.
bool fared_otherwise(const Endings& endings, int first, int other) {
  const Ending& failed = endings.of(first);
  const Ending& ending = endings.of(other);
  if (ending.exit_status == 0 || (failed.had_gpu_error && !ending.had_gpu_error)) {
    return true;
  }
  if (!failed.died_ns) {
    return endings.went_before(first, other);
  }
  return ending.was_asked_to_stop() || ending.last_ns > *failed.died_ns + kEndingTogether;
}

}  // namespace

std::optional<Finding> find_failed_exit(const ScannedJob& job, const Endings& endings) {
  const Layout& layout = job.layout;
  const auto ranks = std::views::iota(0, static_cast<int>(layout.ranks.size()));
  int first = kNobody;
  for (const int rank : ranks) {
    if (failure_ns(endings, rank) &&
        (first == kNobody || failure_ns(endings, rank) < failure_ns(endings, first))) {
      first = rank;
    }
  }
  if (first == kNobody || !endings.job_has_ended()) {
    return std::nullopt;
  }
  const Ending& ending = endings.of(first);
  // `run` may notice deaths that come close together in any order.
  const std::int64_t surely_failed_ns =
      failure_ns(endings, first).value_or(0) - (ending.died_ns ? kEndingTogether : 0);
  const auto was_stopped_before = [&](int rank) {
    const Ending& other = endings.of(rank);
    return other.was_asked_to_stop() &&
           (other.died_ns ? other.died_ns : other.left_ns) < surely_failed_ns;
  };
  const auto was_spared = [&](int rank) { return fared_otherwise(endings, first, rank); };
  const bool stands_out = std::ranges::any_of(ranks, was_spared);
  // SIGKILL for all is how a time limit or a user ends a job.
  if (std::ranges::any_of(ranks, was_stopped_before) || (!stands_out && ending.signal == SIGKILL)) {
    return std::nullopt;
  }
  const std::vector<int> failed = globals_where(layout, [&](int rank) {
    return endings.of(rank).cause() == ending.cause() && !was_spared(rank);
  });
  return Finding{.kind = FindingKind::error,
                 .cause = ending.signal || !ending.exit_status ? Cause::died : Cause::exited,
                 .ranks = stands_out ? failed : std::vector<int>(),
                 .time_ns = failure_ns(endings, first),
                 .evidence = ExitEvidence{ending.cause()},
                 .parties = {{.role = Role::failed, .ranks = failed}}};
}

}  // namespace nccltap::analysis
