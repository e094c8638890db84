#include "analysis/faults/hangs.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "analysis/faults/hang_blame.h"
#include "analysis/faults/hang_evidence.h"
#include "analysis/faults/hang_origins.h"
#include "analysis/numbers/arithmetic.h"
#include "analysis/run/mentions.h"

namespace nccltap::analysis {
namespace {

constexpr std::size_t kMostRanksPlaced = 8;
constexpr std::size_t kMostDeadlocks = 4;
constexpr std::size_t kMostHopsTold = 6;

bool is_creation(const PendingOp& pending_op) {
  return creates_communicator(pending_op.call->op);
}

// Ranks that disagree only on how to read the same bytes can go on in step.
bool was_outlived(const Finding& mismatch, const PendingOp& pending_op) {
  constexpr std::int64_t kMostInFlight = 16;
  const bool may_be_harmless = mismatch.cause == Cause::dtype || mismatch.cause == Cause::redop;
  return may_be_harmless && pending_op.call->seq > mismatch.seq.value_or(0) + kMostInFlight;
}

class HangReporter {
 public:
  HangReporter(const ScannedJob& job, const Endings& endings, const FinalState& final_state,
               Result& result)
      : job_(job),
        layout_(job.layout),
        endings_(endings),
        final_state_(final_state),
        found_(find_hang_origins(job, final_state_)),
        silent_(keep_first_origins(job, endings, final_state, found_.origins)),
        result_(result) {}

  void report() {
    const std::size_t before = result_.findings.size();
    if (report_mismatch()) {
      return;
    }
    if (!found_.origins.empty()) {
      add(describe_origins());
    }
    const std::size_t deadlocks = std::min(found_.deadlocks.size(), kMostDeadlocks);
    for (const Deadlock& deadlock : std::span(found_.deadlocks).first(deadlocks)) {
      add(is_between_inits(deadlock) ? describe_different_ids(deadlock)
                                     : describe_deadlock(deadlock));
    }
    // Anything else may well follow from those.
    if (result_.findings.size() == before && !found_.dead_ends.empty()) {
      add(describe_dead_end());
    }
  }

 private:
  void add(Finding finding) {
    std::vector<int> others = globals_of(layout_, found_.stuck);
    std::erase_if(others,
                  [&](int rank) { return std::ranges::binary_search(finding.ranks, rank); });
    if (!others.empty()) {
      finding.parties.push_back({.role = Role::waiting, .ranks = std::move(others)});
    }
    result_.findings.push_back(std::move(finding));
  }

  [[nodiscard]] Finding begin(const PendingOp& pending_op, Cause cause,
                              decltype(HangEvidence::reason) reason) const {
    return hang_in(job_, endings_, pending_op, cause, std::move(reason));
  }

  // Once ranks have disagreed, who seems absent later says nothing of whose fault it is.
  bool report_mismatch() {
    if (std::ranges::any_of(found_.origins, [&](const HangOrigin& origin) {
          return cause_of(origin) == Cause::died;
        })) {
      return false;
    }
    const PendingOp* first = nullptr;
    const Finding* reason = nullptr;
    for (const PendingOp& pending_op : final_state_.pending_ops()) {
      if (!pending_op.stalled || pending_op.group == kNobody) {
        continue;
      }
      const auto mismatch =
          std::ranges::find(result_.findings, layout_.groups[pending_op.group].id, &Finding::comm);
      if (mismatch != result_.findings.end() && !was_outlived(*mismatch, pending_op) &&
          (first == nullptr || seniority_of(pending_op) > seniority_of(*first))) {
        first = &pending_op;
        reason = &*mismatch;
      }
    }
    if (first == nullptr) {
      return false;
    }
    Finding finding =
        begin(*first, reason->cause, hang::AfterMismatch{own_seq(reason->seq.value_or(0))});
    finding.ranks = reason->ranks;
    add(std::move(finding));
    return true;
  }

  [[nodiscard]] Cause cause_of(const HangOrigin& origin) const {
    const int rank = origin.participant.rank;
    const std::vector<KeptCall>& open = job_.scan.ranks[rank].open_calls;
    if (final_state_.died_before(rank, *origin.pending_op)) {
      return Cause::died;
    }
    const bool is_leaving = !open.empty() && ends_communicator(open.front().op) &&
                            moves_data(origin.pending_op->call->kind) && !endings_.stop_ns();
    if (is_leaving || final_state_.left_before(origin.participant, *origin.pending_op)) {
      return Cause::exited;
    }
    if (is_creation(*origin.pending_op)) {
      return Cause::stuck_in_init;
    }
    if (!open.empty() && (moves_data(open.front().kind) || changes_communicator(open.front().op))) {
      if (open.front().status == Status::calling) {
        return Cause::stuck_in_call;
      }
      const bool is_queued =
          origin.participant.presence == Presence::queued || open.front().status == Status::queued;
      if (is_queued) {
        return Cause::queued_behind_gpu_work;
      }
    }
    if (origin.participant.presence != Presence::never_called) {
      return Cause::unknown;
    }
    return origin.pending_op->call->kind == Kind::p2p ? Cause::unmatched_transfer
                                                      : Cause::never_called;
  }

  // The operation that most of the origins are absent from, and of several the first.
  [[nodiscard]] const PendingOp& most_telling() const {
    std::vector<bool> is_origin(layout_.ranks.size());
    for (const HangOrigin& origin : found_.origins) {
      is_origin[origin.participant.rank] = true;
    }
    const auto merit = [&](const PendingOp& pending_op) {
      const auto origins = std::ranges::count_if(pending_op.absent, [&](int absent) {
        return is_origin[pending_op.participants[absent].rank];
      });
      return std::tuple(origins > 0 && !pending_op.waiters.empty(), origins,
                        seniority_of(pending_op));
    };
    return *std::ranges::max_element(final_state_.pending_ops(), {}, merit);
  }

  [[nodiscard]] Finding describe_origins() const {
    const PendingOp& shown = most_telling();
    const bool all_left = std::ranges::all_of(found_.origins, [&](const HangOrigin& origin) {
      return cause_of(origin) == Cause::exited;
    });
    const Departure departure =
        all_left ? judge_departure(job_, endings_, found_.origins) : Departure::too_early;
    if (departure != Departure::too_early) {
      return describe_extra_call(shown, departure);
    }
    std::map<int, const Participant*> absent_here;
    for (const int absent : shown.absent) {
      absent_here[shown.participants[absent].rank] = &shown.participants[absent];
    }
    std::map<std::pair<bool, Cause>, std::vector<int>> by_conduct;
    std::vector<int> all;
    for (HangOrigin origin : found_.origins) {
      const auto here = absent_here.find(origin.participant.rank);
      if (here != absent_here.end()) {
        origin = {.participant = *here->second, .pending_op = &shown};
      }
      by_conduct[{here == absent_here.end(), cause_of(origin)}].push_back(origin.participant.rank);
      all.push_back(origin.participant.rank);
    }
    std::ranges::sort(all);
    hang::Absence absence{.silent = globals_of(layout_, silent_)};
    Cause cause = by_conduct.begin()->first.second;
    for (const auto& [conduct, ranks] : by_conduct) {
      absence.absentees.push_back({.cause = conduct.second,
                                   .ranks = globals_of(layout_, ranks),
                                   .is_elsewhere = conduct.first});
      cause = conduct.second == cause ? cause : Cause::unknown;
    }
    if (all.size() == 1) {
      absence.last_seen = last_seen(job_, all.front());
      if (cause == Cause::exited || cause == Cause::died) {
        absence.exit = endings_.of(all.front()).cause();
      }
    }
    Finding finding = begin(shown, cause, std::move(absence));
    finding.ranks = globals_of(layout_, all);
    for (const int rank : std::span(all).first(std::min(all.size(), kMostRanksPlaced))) {
      finding.parties.push_back({.role = Role::at_fault,
                                 .ranks = {layout_.ranks[rank].global},
                                 .detail = last_seen(job_, rank)});
    }
    return finding;
  }

  [[nodiscard]] Finding describe_extra_call(const PendingOp& shown, Departure departure) const {
    std::vector<int> callers;
    std::vector<int> leavers;
    for (const Participant& participant : shown.participants) {
      if (participant.rank != kNobody && participant.presence != Presence::unsure) {
        (participant.presence == Presence::never_called ? leavers : callers)
            .push_back(participant.rank);
      }
    }
    Finding finding =
        begin(shown, Cause::extra_call, hang::ExtraCall{globals_of(layout_, leavers)});
    if (departure == Departure::in_step) {
      finding.ranks = globals_of(layout_, callers);
    }
    return finding;
  }

  [[nodiscard]] Finding describe_different_ids(const Deadlock& deadlock) const {
    const auto is_stale = [&](const PendingOp* wait) {
      return layout_.groups[wait->group].is_reused;
    };
    const auto stale = std::ranges::find_if(deadlock.waits, is_stale);
    const bool can_tell =
        stale != deadlock.waits.end() && !std::ranges::all_of(deadlock.waits, is_stale);
    const PendingOp& shown = can_tell ? **stale : *deadlock.waits.front();
    std::vector<int> others = deadlock.ranks;
    std::erase_if(others,
                  [&](int rank) { return std::ranges::binary_search(shown.waiters, rank); });
    Finding finding =
        begin(shown, Cause::different_ids, hang::DifferentIds{globals_of(layout_, others)});
    if (can_tell) {
      finding.ranks = globals_of(layout_, shown.waiters);
    }
    return finding;
  }

  [[nodiscard]] Finding describe_deadlock(const Deadlock& deadlock) const {
    const std::vector<int> at_fault = at_fault_in(job_, deadlock);
    const auto is_unmatched = [](const PendingOp* wait) {
      return wait->call->kind == Kind::p2p && has(*wait, Presence::never_called);
    };
    hang::Cycle cycle{.has_unmatched_transfer = std::ranges::any_of(deadlock.waits, is_unmatched),
                      .all_are_at_fault = at_fault.size() >= deadlock.ranks.size()};
    for (std::size_t hop = 0; hop < std::min(deadlock.cycle.size(), kMostHopsTold); ++hop) {
      // Its own end of a transfer, which says whether it sends or receives.
      const PendingOp& wait = *deadlock.waits[hop];
      const auto own =
          std::ranges::find(wait.participants, deadlock.cycle[hop], &Participant::rank);
      const bool has_own = own != wait.participants.end() && own->call != nullptr;
      cycle.calls.push_back(mention_of(layout_, has_own ? *own->call : *wait.call, wait.group));
    }
    Finding finding = begin(*deadlock.waits.front(), Cause::deadlock, std::move(cycle));
    finding.ranks = globals_of(layout_, at_fault);
    for (const int rank : deadlock.cycle) {
      finding.cycle.push_back(layout_.ranks[rank].global);
    }
    return finding;
  }

  [[nodiscard]] Finding describe_dead_end() const {
    std::vector<int> fileless;
    const PendingOp* shown = found_.dead_ends.front();
    for (const PendingOp* pending_op : found_.dead_ends) {
      for (const Participant& participant : pending_op->participants) {
        if (participant.presence == Presence::no_file && participant.global) {
          shown = fileless.empty() ? pending_op : shown;
          fileless.push_back(*participant.global);
        }
      }
    }
    sort_unique(fileless);
    // Where all are present in one, that explains the others' waits better than a missing file.
    const auto complete = std::ranges::find_if(found_.dead_ends, [](const PendingOp* pending_op) {
      return pending_op->call->kind == Kind::coll && has(*pending_op, Presence::entered) &&
             !has(*pending_op, Presence::no_file) && !has(*pending_op, Presence::unsure);
    });
    if (complete != found_.dead_ends.end()) {
      shown = *complete;
      fileless.clear();
    }
    return fileless.empty() ? explain_without_blame(*shown) : blame_fileless(*shown, fileless);
  }

  [[nodiscard]] Finding blame_fileless(const PendingOp& pending_op,
                                       const std::vector<int>& fileless) const {
    using Meaning = hang::NoFile::Meaning;
    const auto is_cut = [&](int rank) { return endings_.of(rank).is_cut; };
    if (layout_.has_unreadable_files || !globals_where(layout_, is_cut).empty()) {
      return begin(pending_op, Cause::no_file, hang::NoFile{Meaning::others_damaged, fileless});
    }
    // So many can be missing only because they were not gathered.
    if (!is_creation(pending_op) && layout_.missing_ranks.size() > layout_.ranks.size()) {
      return begin(pending_op, Cause::no_file, hang::NoFile{Meaning::most_missing, fileless});
    }
    // A rank writes its file from its first call on, so none is the sign of one that never joined.
    Finding finding =
        is_creation(pending_op)
            ? begin(pending_op, Cause::stuck_in_init, hang::NoFile{Meaning::never_joined, fileless})
            : begin(pending_op, Cause::no_file, hang::NoFile{Meaning::at_fault, fileless});
    finding.ranks = fileless;
    return finding;
  }

  [[nodiscard]] Finding explain_without_blame(const PendingOp& pending_op) const {
    using hang::AllCalled;
    if (pending_op.participants.empty() || has(pending_op, Presence::unsure) ||
        has(pending_op, Presence::no_file)) {
      return begin(pending_op, is_creation(pending_op) ? Cause::stuck_in_init : Cause::unknown,
                   doubt_about(job_, endings_, pending_op));
    }
    if (pending_op.waiters.empty()) {
      return begin(pending_op, Cause::queued_behind_gpu_work, AllCalled::queued);
    }
    if (is_creation(pending_op)) {
      const bool is_reused = layout_.groups[pending_op.group].is_reused;
      return begin(pending_op, Cause::stuck_in_init,
                   is_reused ? AllCalled::reused_id : AllCalled::not_connecting);
    }
    if ((pending_op.call->flags & flag::kInReplay) != 0) {
      return begin(pending_op, Cause::all_entered, AllCalled::in_replay);
    }
    const bool is_sure = !has(pending_op, Presence::perhaps_entered);
    const auto is_uneven = [](const Participant& one) {
      return one.call != nullptr && (one.call->flags & flag::kUneven) != 0;
    };
    if (is_sure && std::ranges::any_of(pending_op.participants, is_uneven)) {
      return begin(pending_op, Cause::all_entered, AllCalled::with_unknown_splits);
    }
    return begin(pending_op, Cause::all_entered,
                 is_sure ? AllCalled::entered : AllCalled::perhaps_queued);
  }

  const ScannedJob& job_;
  const Layout& layout_;
  const Endings& endings_;
  const FinalState& final_state_;
  HangOrigins found_;
  // Absent too, but their records end early.
  std::vector<int> silent_;
  Result& result_;
};

}  // namespace

void add_hangs(const ScannedJob& job, const Endings& endings, const FinalState& final_state,
               Result& result) {
  HangReporter(job, endings, final_state, result).report();
}

}  // namespace nccltap::analysis
