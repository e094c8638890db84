#include "analysis/hangs.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "analysis/arithmetic.h"
#include "analysis/failed_exits.h"
#include "analysis/hang_blame.h"
#include "analysis/hang_origins.h"
#include "analysis/hang_text.h"
#include "analysis/naming.h"
#include "analysis/wording.h"

namespace nccltap::analysis {
namespace {

constexpr std::size_t kMostRanksPlaced = 8;
constexpr std::size_t kMostDeadlocks = 4;
constexpr std::size_t kMostHopsTold = 6;

bool is_creation(const Blockage& blockage) {
  return creates_communicator(blockage.call->op);
}

// Ranks that disagree only on how to read the same bytes can go on in step.
bool was_outlived(const Finding& mismatch, const Blockage& blockage) {
  constexpr std::int64_t kMostInFlight = 16;
  const bool may_be_harmless = mismatch.cause == Cause::dtype || mismatch.cause == Cause::redop;
  return may_be_harmless && blockage.call->seq > mismatch.seq.value_or(0) + kMostInFlight;
}

class HangReporter {
 public:
  HangReporter(const Study& study, const Endings& endings, const Standstill& standstill,
               Result& result)
      : study_(study),
        layout_(study.layout),
        endings_(endings),
        standstill_(standstill),
        found_(find_hang_origins(study, standstill_)),
        silent_(keep_first_origins(study, endings, standstill, found_.origins)),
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
      finding.parties.push_back({.role = "waiting, here or elsewhere", .ranks = std::move(others)});
    }
    if (finding.advice.empty()) {
      finding.advice = hang_advice(finding.cause, endings_.job_has_ended());
    }
    result_.findings.push_back(std::move(finding));
  }

  // Once ranks have disagreed, who seems absent later says nothing of whose fault it is.
  bool report_mismatch() {
    if (std::ranges::any_of(found_.origins, [&](const Origin& origin) {
          return cause_of(origin) == Cause::died;
        })) {
      return false;
    }
    const Blockage* first = nullptr;
    const Finding* reason = nullptr;
    for (const Blockage& blockage : standstill_.blockages()) {
      if (!blockage.stalled || blockage.group == kNobody) {
        continue;
      }
      const auto mismatch =
          std::ranges::find(result_.findings, layout_.groups[blockage.group].id, &Finding::comm);
      if (mismatch != result_.findings.end() && !was_outlived(*mismatch, blockage) &&
          (first == nullptr || seniority_of(blockage) > seniority_of(*first))) {
        first = &blockage;
        reason = &*mismatch;
      }
    }
    if (first == nullptr) {
      return false;
    }
    Finding finding = begin_hang(study_, *first);
    finding.cause = reason->cause;
    finding.ranks = reason->ranks;
    finding.summary += " That follows from the mismatch at " + seq_text(reason->seq.value_or(0)) +
                       " on the same communicator.";
    finding.advice = "Fix the mismatch.";
    add(std::move(finding));
    return true;
  }

  [[nodiscard]] Cause cause_of(const Origin& origin) const {
    const int rank = origin.attendee.rank;
    const std::vector<KeptCall>& open = study_.scan.ranks[rank].open_calls;
    if (standstill_.died_before(rank, *origin.blockage)) {
      return Cause::died;
    }
    const bool is_leaving = !open.empty() && ends_communicator(open.front()) &&
                            moves_data(origin.blockage->call->kind) && !endings_.stop_ns();
    if (is_leaving || standstill_.left_before(origin.attendee, *origin.blockage)) {
      return Cause::exited;
    }
    if (is_creation(*origin.blockage)) {
      return Cause::stuck_in_init;
    }
    if (!open.empty() && (moves_data(open.front().kind) || changes_communicator(open.front().op))) {
      if (open.front().status == Status::calling) {
        return Cause::stuck_in_call;
      }
      const bool is_queued =
          origin.attendee.presence == Presence::queued || open.front().status == Status::queued;
      if (is_queued) {
        return Cause::queued_behind_gpu_work;
      }
    }
    if (origin.attendee.presence != Presence::never_called) {
      return Cause::unknown;
    }
    return origin.blockage->call->kind == Kind::p2p ? Cause::unmatched_transfer
                                                    : Cause::never_called;
  }

  // The operation that most of the origins are absent from, and of several the first.
  [[nodiscard]] const Blockage& most_telling() const {
    std::vector<bool> is_origin(layout_.ranks.size());
    for (const Origin& origin : found_.origins) {
      is_origin[origin.attendee.rank] = true;
    }
    const auto merit = [&](const Blockage& blockage) {
      const auto origins = std::ranges::count_if(
          blockage.absent, [&](int absent) { return is_origin[blockage.attendees[absent].rank]; });
      return std::tuple(origins > 0 && !blockage.waiters.empty(), origins, seniority_of(blockage));
    };
    return *std::ranges::max_element(standstill_.blockages(), {}, merit);
  }

  [[nodiscard]] Finding describe_origins() const {
    const Blockage& shown = most_telling();
    const bool all_left = std::ranges::all_of(
        found_.origins, [&](const Origin& origin) { return cause_of(origin) == Cause::exited; });
    const Departure departure =
        all_left ? judge_departure(study_, endings_, found_.origins) : Departure::too_early;
    if (departure != Departure::too_early) {
      return describe_extra_call(shown, departure);
    }
    Finding finding = begin_hang(study_, shown);
    std::map<int, const Attendee*> absent_here;
    for (const int absent : shown.absent) {
      absent_here[shown.attendees[absent].rank] = &shown.attendees[absent];
    }
    std::map<std::pair<bool, Cause>, std::vector<int>> by_conduct;
    std::vector<int> all;
    for (Origin origin : found_.origins) {
      const auto here = absent_here.find(origin.attendee.rank);
      if (here != absent_here.end()) {
        origin = {.attendee = *here->second, .blockage = &shown};
      }
      by_conduct[{here == absent_here.end(), cause_of(origin)}].push_back(origin.attendee.rank);
      all.push_back(origin.attendee.rank);
    }
    std::ranges::sort(all);
    finding.ranks = globals_of(layout_, all);
    finding.cause = by_conduct.begin()->first.second;
    finding.advice = hang_advice(finding.cause, endings_.job_has_ended());
    for (const auto& [conduct, ranks] : by_conduct) {
      const std::vector<int> globals = globals_of(layout_, ranks);
      finding.summary +=
          (conduct.first ? " Others wait in another operation, and " + who_text(layout_, globals)
                         : ' ' + capitalised(who_text(layout_, globals))) +
          ' ' + conduct_text(conduct.second, globals) + '.';
      finding.cause = conduct.second == finding.cause ? finding.cause : Cause::unknown;
    }
    for (const int rank : std::span(all).first(std::min(all.size(), kMostRanksPlaced))) {
      finding.parties.push_back({.role = "at fault",
                                 .ranks = {layout_.ranks[rank].global},
                                 .detail = last_seen_text(study_, rank)});
    }
    if (const Ending& ending = endings_.of(all.front()); all.size() == 1) {
      if (const std::string how = exit_text(ending);
          !how.empty() && (finding.cause == Cause::exited || finding.cause == Cause::died)) {
        finding.summary += " It ended with " + how + '.';
      }
      if (ending.exit_status == 0 && finding.cause == Cause::exited) {
        finding.advice +=
            " A rank that catches Ctrl-C or SIGTERM and exits looks the same, unless the job is "
            "started with `nccltap run`.";
      }
      if (study_.scan.ranks[all.front()].last_call) {
        finding.summary += " It was " + last_seen_text(study_, all.front()) + '.';
      }
    }
    if (!silent_.empty()) {
      finding.summary += " The record of " + ranks_text(globals_of(layout_, silent_)) +
                         " ends before that: unless it is a stale copy, look there first.";
    }
    return finding;
  }

  [[nodiscard]] Finding describe_extra_call(const Blockage& shown, Departure departure) const {
    Finding finding = begin_hang(study_, shown);
    finding.cause = Cause::extra_call;
    std::vector<int> callers;
    std::vector<int> leavers;
    for (const Attendee& attendee : shown.attendees) {
      if (attendee.rank != kNobody && attendee.presence != Presence::unsure) {
        (attendee.presence == Presence::never_called ? leavers : callers).push_back(attendee.rank);
      }
    }
    callers = globals_of(layout_, callers);
    leavers = globals_of(layout_, leavers);
    if (departure == Departure::in_step) {
      finding.ranks = callers;
      finding.summary += ' ' + capitalised(who_text(layout_, callers)) +
                         " made one call too many: " + ranks_text(leavers) +
                         " had finished in step with the rest of the job.";
    } else {
      finding.summary += " Either that is one call too many, or " + ranks_text(leavers) +
                         " finished too early. The record cannot tell which.";
    }
    return finding;
  }

  [[nodiscard]] Finding describe_different_ids(const Deadlock& deadlock) const {
    const auto is_stale = [&](const Blockage* wait) {
      return layout_.groups[wait->group].is_reused;
    };
    const auto stale = std::ranges::find_if(deadlock.waits, is_stale);
    const bool can_tell =
        stale != deadlock.waits.end() && !std::ranges::all_of(deadlock.waits, is_stale);
    const Blockage& shown = can_tell ? **stale : *deadlock.waits.front();
    Finding finding = begin_hang(study_, shown);
    finding.cause = Cause::different_ids;
    std::vector<int> others = deadlock.ranks;
    std::erase_if(others,
                  [&](int rank) { return std::ranges::binary_search(shown.waiters, rank); });
    others = globals_of(layout_, others);
    const std::string elsewhere = ranks_text(others) + agree(others, " is", " are") +
                                  " making a communicator with another id.";
    if (can_tell) {
      finding.ranks = globals_of(layout_, shown.waiters);
      finding.summary += ' ' + capitalised(who_text(layout_, finding.ranks)) +
                         agree(finding.ranks, " uses", " use") +
                         " the stale communicator id of an earlier attempt, while " + elsewhere;
    } else {
      finding.summary += " Meanwhile " + elsewhere +
                         " One id is stale, or they make two communicators in different orders.";
    }
    return finding;
  }

  [[nodiscard]] Finding describe_deadlock(const Deadlock& deadlock) const {
    Finding finding = begin_hang(study_, *deadlock.waits.front());
    const std::vector<int> at_fault = at_fault_in(study_, deadlock);
    finding.cause = Cause::deadlock;
    finding.ranks = globals_of(layout_, at_fault);
    finding.summary = "The job is deadlocked";
    for (std::size_t hop = 0; hop < deadlock.cycle.size(); ++hop) {
      const int rank = deadlock.cycle[hop];
      const int next = deadlock.cycle[(hop + 1) % deadlock.cycle.size()];
      finding.cycle.push_back(layout_.ranks[rank].global);
      if (hop < kMostHopsTold) {
        // Its own end of a transfer, which says whether it sends or receives.
        Blockage wait = *deadlock.waits[hop];
        const auto own = std::ranges::find(wait.attendees, rank, &Attendee::rank);
        wait.call = own != wait.attendees.end() && own->call != nullptr ? own->call : wait.call;
        finding.summary += (hop == 0 ? ": rank " : "; rank ") +
                           std::to_string(finding.cycle.back()) + " waits in " +
                           blockage_text(layout_, wait) + " for rank " +
                           std::to_string(layout_.ranks[next].global);
      }
    }
    finding.summary += deadlock.cycle.size() > kMostHopsTold ? "; and so on." : ".";
    const auto is_unmatched = [](const Blockage* wait) {
      return wait->call->kind == Kind::p2p && has(*wait, Presence::never_called);
    };
    if (std::ranges::any_of(deadlock.waits, is_unmatched)) {
      finding.summary += " That send or receive is unmatched.";
    }
    if (at_fault.empty()) {
      finding.summary += " The record cannot tell which of them is wrong.";
    } else {
      finding.summary += ' ' + capitalised(who_text(layout_, finding.ranks)) +
                         (at_fault.size() < deadlock.ranks.size()
                              ? " left the order of calls that the others keep."
                              : " each wait before they make the call that the next one needs.");
    }
    return finding;
  }

  [[nodiscard]] Finding describe_dead_end() const {
    std::vector<int> fileless;
    const Blockage* shown = found_.dead_ends.front();
    for (const Blockage* blockage : found_.dead_ends) {
      for (const Attendee& attendee : blockage->attendees) {
        if (attendee.presence == Presence::no_file && attendee.global) {
          shown = fileless.empty() ? blockage : shown;
          fileless.push_back(*attendee.global);
        }
      }
    }
    sort_unique(fileless);
    // Where all are present in one, that explains the others' waits better than a missing file.
    const auto complete = std::ranges::find_if(found_.dead_ends, [](const Blockage* blockage) {
      return blockage->call->kind == Kind::coll && has(*blockage, Presence::entered) &&
             !has(*blockage, Presence::no_file) && !has(*blockage, Presence::unsure);
    });
    if (complete != found_.dead_ends.end()) {
      shown = *complete;
      fileless.clear();
    }
    Finding finding = begin_hang(study_, *shown);
    if (fileless.empty()) {
      explain_without_blame(*shown, finding);
    } else {
      blame_fileless(*shown, fileless, finding);
    }
    return finding;
  }

  void blame_fileless(const Blockage& blockage, const std::vector<int>& fileless,
                      Finding& finding) const {
    const auto is_cut = [&](int rank) { return endings_.of(rank).is_cut; };
    if (layout_.has_unreadable_files || !globals_where(layout_, is_cut).empty()) {
      finding.cause = Cause::no_file;
      finding.summary += " There is no usable file of " + ranks_text(fileless) +
                         ". Some files are damaged, so that does not show whose fault it is.";
    } else if (is_creation(blockage)) {
      // A rank writes its file from its first call on, so none is the sign of one that never
      // joined.
      finding.cause = Cause::stuck_in_init;
      finding.ranks = fileless;
      finding.summary += ' ' + capitalised(ranks_text(fileless)) +
                         " left no file, and so probably never called NCCL.";
    } else if (layout_.missing_ranks.size() <= layout_.ranks.size()) {
      finding.cause = Cause::no_file;
      finding.ranks = fileless;
      finding.summary += ' ' + capitalised(ranks_text(fileless)) + ' ' +
                         conduct_text(Cause::no_file, fileless) + '.';
    } else {
      // So many can be missing only because they were not gathered.
      finding.cause = Cause::no_file;
      finding.summary +=
          " Most ranks' files are missing, so there is not enough evidence to say "
          "whose fault it is.";
    }
  }

  void explain_without_blame(const Blockage& blockage, Finding& finding) const {
    if (blockage.attendees.empty() || has(blockage, Presence::unsure) ||
        has(blockage, Presence::no_file)) {
      finding.cause = is_creation(blockage) ? Cause::stuck_in_init : Cause::unknown;
      finding.summary += " There is not enough evidence to say whose fault it is: " +
                         doubt_text(study_, endings_, blockage) + '.';
    } else if (blockage.waiters.empty()) {
      finding.cause = Cause::queued_behind_gpu_work;
      finding.summary +=
          " No rank has reached it: on all that called it, earlier work on the GPU "
          "has not ended.";
    } else if (is_creation(blockage)) {
      finding.cause = Cause::stuck_in_init;
      finding.summary += " All its ranks have called it, but they do not connect.";
      if (layout_.groups[blockage.group].is_reused) {
        finding.summary += " They use the communicator id of an earlier run.";
      }
    } else if (has(blockage, Presence::perhaps_entered)) {
      finding.cause = Cause::all_entered;
      finding.summary +=
          " All its ranks have called it. Its start was not watched, so one may "
          "still have it queued behind other GPU work.";
    } else {
      finding.cause = Cause::all_entered;
      finding.summary += " All its ranks have entered it, and it does not end.";
    }
  }

  const Study& study_;
  const Layout& layout_;
  const Endings& endings_;
  const Standstill& standstill_;
  HangOrigins found_;
  // Absent too, but their records end early.
  std::vector<int> silent_;
  Result& result_;
};

}  // namespace

void add_hangs(const Study& study, const Endings& endings, const Standstill& standstill,
               Result& result) {
  HangReporter(study, endings, standstill, result).report();
}

}  // namespace nccltap::analysis
