#include "analysis/match/step_cutter.h"

#include <algorithm>
#include <utility>

#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis {

StepCutter::StepCutter(const ScannedJob& job, const Stages& stages, int rank, bool follows_marks)
    : follows_marks_(follows_marks), last_mark_(job.scan.ranks[rank].greatest_step) {
  const std::optional<StepPattern>& own = job.scan.ranks[rank].pattern;
  if (!own) {
    return;
  }
  pattern_ = &*own;
  for (const int peer : stages.ranks_in(stages.stage_of(rank))) {
    const std::optional<StepPattern>& theirs = job.scan.ranks[peer].pattern;
    if (theirs && theirs->launches == own->launches) {
      shift_ = (own->landmark - theirs->landmark + own->launches) % own->launches;
      break;
    }
  }
}

bool StepCutter::can_follow_marks(const ScannedJob& job) {
  return std::ranges::all_of(job.scan.ranks, [](const RankScan& rank) {
    return rank.marked_steps > 1 || rank.placed_launches == 0;
  });
}

// Launches outside the marks, or after they have stopped, make steps no longer than the one before.
bool StepCutter::begins_by_marks(const Row& row) {
  const bool is_full = step_.launches >= previous_.launches;
  if (!row.step) {
    return std::exchange(mark_, std::nullopt) || is_full;
  }
  if (begins_marked_step(mark_, *row.step)) {
    mark_ = row.step;
    return true;
  }
  return is_full && row.step == last_mark_;
}

bool StepCutter::begins_by_pattern(Signature signature, std::int64_t id, int gaps) {
  if (pattern_ == nullptr) {
    return true;
  }
  const std::optional<std::int64_t> before = counter_.step();
  counter_.advance(*pattern_, signature, id, gaps);
  since_start_ = counter_.step() == before ? since_start_ + 1 : 0;
  return counter_.step() && since_start_ == shift_;
}

std::optional<CutStep> StepCutter::add(const Row& row, const RowContext& context) {
  const Entry& launch = *context.launch;
  const auto shape = PatternFinder::LaunchShape::of(context.owner.endpoint, row);
  is_due_ = (follows_marks_ ? begins_by_marks(row)
                            : begins_by_pattern(shape.signature, row.id, context.gaps)) ||
            is_due_;
  if (!context.has_peers) {
    return std::nullopt;
  }
  const bool follows_gap = std::exchange(gaps_, context.gaps) != context.gaps;
  std::optional<CutStep> ended;
  if (std::exchange(is_due_, false) || step_.launches == 0) {
    previous_ = step_;
    ended = step_.launches > 0 ? std::optional(step_) : std::nullopt;
    step_ = {.number = mark_.value_or(counter_.step().value_or(previous_.number + 1)),
             .ordinal = previous_.ordinal + 1,
             .begin = previous_.end,
             .is_timed = true,
             .is_whole = has_end_};
  }
  const auto members = static_cast<std::uint64_t>(row.comm->size.value_or(0));
  const auto add_to_hash = [&](std::uint64_t& hash, Detail detail) {
    hash = ((hash * kScatter) + shape.likeness(detail) + (members << 48)) ^ (hash >> 32);
  };
  add_to_hash(step_.calls, Detail::operation);
  add_to_hash(step_.sized_calls,
              pattern_ == nullptr || pattern_->by_shape ? Detail::direction : Detail::size);
  ++step_.launches;
  has_end_ = launch.traits.timed;
  step_.end = launch.end;
  step_.is_timed = step_.is_timed && has_end_ && !follows_gap && !launch.traits.warming_up &&
                   !launch.traits.first_use;
  step_.is_whole = step_.is_whole && step_.is_timed;
  return ended;
}

// The record may end within it.
CutStep StepCutter::finish() {
  step_.is_whole = step_.is_whole && step_.calls == previous_.calls;
  return step_;
}

}  // namespace nccltap::analysis
