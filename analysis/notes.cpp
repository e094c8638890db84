#include "analysis/notes.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "analysis/arithmetic.h"
#include "analysis/naming.h"
#include "analysis/suspects.h"
#include "analysis/wording.h"

namespace nccltap::analysis {
namespace {

constexpr std::size_t kMostDamageTold = 5;
// Timed meetings on one communicator, below which no chronic delay can be shown.
constexpr std::int64_t kLeastMeetings = 7;

void note(Result& result, NoteKind kind, std::string text) {
  result.notes.push_back({.kind = kind, .text = std::move(text)});
}

void note_lost_data(const Study& study, Result& result) {
  const Layout& layout = study.layout;
  if (!layout.missing_ranks.empty()) {
    note(result, NoteKind::missing_ranks,
         "There is no file of " + ranks_text(layout.missing_ranks) + " (" +
             std::to_string(result.coverage.ranks_found) + " of " +
             count_text(result.coverage.ranks_expected, "rank") +
             " found). Communicators that lack a member have no wait and transfer. If the hosts "
             "share no file system, gather their folders first.");
  }
  if (result.coverage.dropped > 0) {
    const auto dropped = [&](int rank) { return layout.process_of(rank).dropped > 0; };
    note(result, NoteKind::dropped,
         "No record was kept of " + count_text(result.coverage.dropped, "call") + " on " +
             ranks_text(globals_where(layout, dropped)) + ". The tables leave them out.");
  }
  std::set<std::string_view> faults;
  for (const RowSource* source : layout.sources) {
    for (const std::string& damage : source->process().damage) {
      if (faults.insert(damage).second && faults.size() <= kMostDamageTold) {
        note(result, NoteKind::damage, damage);
      }
    }
  }
  if (faults.size() > kMostDamageTold) {
    note(result, NoteKind::damage,
         "There are " + std::to_string(faults.size() - kMostDamageTold) + " more such faults.");
  }
  if (const auto adopted = std::ranges::count_if(layout.groups, &Group::adopted); adopted > 0) {
    note(result, NoteKind::not_enough_evidence,
         "The creation of " + count_text(adopted, "communicator") +
             " was not seen, so their operations cannot be matched across ranks.");
  }
}

void note_timing(const Study& study, Result& result) {
  const Coverage& coverage = result.coverage;
  if (coverage.captured > 0 && coverage.replayed == 0) {
    const char* const advice =
        coverage.timing == name_of(Timing::kernel)
            ? "Either they were never replayed, or NCCL does not report their kernels."
            : "Run with NCCL_TAP_TIMING=kernel, which needs NCCL 2.27 or later, to see each "
              "replay.";
    note(result, NoteKind::graph_replays_unseen,
         "CUDA graphs captured " + count_text(coverage.captured, "call") +
             ", and their replays were not seen: no figure or finding covers them. " + advice);
  }
  std::int64_t ended = 0;
  std::int64_t placed = 0;
  std::int64_t unwatched_replays = 0;
  for (const RankScan& rank : study.scan.ranks) {
    unwatched_replays += rank.unwatched_replays;
    ended += rank.ended_launches;
    placed += rank.placed_launches;
  }
  if (unwatched_replays > 0) {
    note(result, NoteKind::graph_replays_unseen,
         "The ends of " + count_text(unwatched_replays, "replayed call") +
             " are not known, so a hang in one cannot be seen. One possible cause is an NCCL "
             "before 2.32.7, which can lose track of them.");
  }
  if (placed == 0 && coverage.ops > coverage.captured) {
    note(result, NoteKind::untimed,
         "No operation has a start time on the GPU, so late ranks and slow groups could not be "
         "looked for." +
             std::string(ended == 0 ? " Ends were not watched either, so a hang in an operation "
                                      "that all ranks called cannot be seen."
                                    : ""));
  } else if (placed * 10 < ended * 9) {
    note(result, NoteKind::sampled,
         "Only " + percent_text(static_cast<double>(placed) / static_cast<double>(ended)) +
             " of the launches were timed. Totals of time cover those alone, a one-off pause is "
             "easily missed, and a chronic delay takes more steps to show.");
  }
}

void note_resolution(const Study& study, Result& result) {
  std::vector<double> uncertainties;
  bool polled = false;
  for (const RankScan& rank : study.scan.ranks) {
    if (rank.placed_launches > 0) {
      uncertainties.push_back(static_cast<double>(rank.usual_uncertainty_ns));
      polled = polled || rank.polled_launches > 0;
    }
  }
  if (uncertainties.size() < 2) {
    return;
  }
  double clock_error = 0;
  for (int group = 0; group < std::ssize(study.layout.groups); ++group) {
    const double error = study.clocks.error_in(group);
    const bool meets = study.scan.seats[study.layout.groups[group].seats.front()].meetings > 1;
    clock_error = meets && std::isfinite(error) ? std::max(clock_error, error) : clock_error;
  }
  // No timer resolves less than a microsecond.
  const double least = std::max((2 * std::ranges::max(uncertainties)) + clock_error, 1e3);
  result.coverage.least_lateness_ns = rounded(least);
  if (polled) {
    note(result, NoteKind::least_lateness,
         "Times come from polling. The least lateness that could have been seen is " +
             duration_text(least) + '.');
  }

  std::vector<std::string> apart;
  for (int host = 0; host < std::ssize(result.clocks); ++host) {
    if (!study.clocks.is_aligned(host)) {
      apart.push_back(result.clocks[host].host);
    }
  }
  if (!apart.empty()) {
    note(result, NoteKind::clocks,
         "The clock of " + list_text(apart) +
             " could not be aligned with the lowest rank's, for want of a timed operation that "
             "both end together. Times there are as recorded.");
  }
}

// The ranks that had peers to be measured against, often enough.
std::vector<bool> find_comparable(const Study& study, const Stages& stages) {
  const Layout& layout = study.layout;
  std::vector<bool> comparable(layout.ranks.size());
  for (int group = 0; group < std::ssize(layout.groups); ++group) {
    const bool has_gaps = a_member_has_gaps(study, layout.groups[group]);
    for (const Stages::Cohort& cohort : stages.cohorts_of(group)) {
      for (const int member : cohort) {
        const int seat = layout.groups[group].seats[member];
        const SeatScan& scanned = study.scan.seats[seat];
        const RankScan& rank = study.scan.ranks[layout.seats[seat].rank];
        if (std::min(scanned.meetings, scanned.timed) >= kLeastMeetings &&
            rank.placed_launches > 0 && (rank.is_fully_timed() || !has_gaps) &&
            std::isfinite(study.clocks.error_in(group))) {
          comparable[layout.seats[seat].rank] = true;
        }
      }
    }
  }
  return comparable;
}

void note_incomparable(const Study& study, const Stages& stages,
                       const std::vector<bool>& comparable, Result& result) {
  const Layout& layout = study.layout;
  const auto is_left_out = [&](int rank) {
    return !comparable[rank] && study.scan.ranks[rank].placed_launches > 0;
  };
  const std::vector<int> left_out = globals_where(layout, is_left_out);
  if (left_out.empty() || layout.ranks.size() < 2) {
    return;
  }
  std::string text = "There is not enough evidence to call " + ranks_text(left_out) +
                     " slow or not: too few timed collectives with ranks that do the same work.";
  const auto in_pipeline = [&](int rank) { return stages.stage_of(rank) > 0 && is_left_out(rank); };
  if (result.coverage.paused_ranks.empty() && !globals_where(layout, in_pipeline).empty()) {
    const auto busiest = std::ranges::min_element(study.scan.ranks, {}, &RankScan::gpu_total_ns);
    text += " Of the pipeline's stages, that of rank " +
            std::to_string(layout.ranks[busiest - study.scan.ranks.begin()].global) +
            " waits least and so sets the pace, but it may simply have the most work.";
  }
  note(result, NoteKind::not_enough_evidence, std::move(text));
}

void note_settings(Result& result) {
  std::vector<std::string> differing;
  for (std::size_t index = 1; index < result.settings.size(); ++index) {
    if (result.settings[index].name == result.settings[index - 1].name) {
      differing.push_back(result.settings[index].name);
    }
  }
  sort_unique(differing);
  if (!differing.empty()) {
    note(result, NoteKind::settings_differ, "Ranks differ in " + list_text(differing) + '.');
  }
}

void note_unfinished(const Study& study, Result& result) {
  if (result.coverage.unfinished == 0 ||
      std::ranges::count(result.findings, FindingKind::hang, &Finding::kind) > 0) {
    return;
  }
  const bool timer_stalled = std::ranges::any_of(study.scan.ranks, [](const RankScan& rank) {
    return std::ranges::count(rank.open_calls, Status::unknown, &KeptCall::status) > 0;
  });
  note(result, NoteKind::unfinished,
       "The record ends with " + count_text(result.coverage.unfinished, "operation") +
           " unfinished." +
           (timer_stalled
                ? " Some could not be watched, because the timer had stalled or the driver failed."
                : ""));
}

}  // namespace

std::size_t add_notes(const Study& study, const Stages& stages, Result& result) {
  const std::vector<bool> comparable = find_comparable(study, stages);
  note_lost_data(study, result);
  note_timing(study, result);
  note_resolution(study, result);
  note_incomparable(study, stages, comparable, result);
  note_unfinished(study, result);
  note_settings(result);
  std::ranges::stable_sort(result.notes, {}, &Note::kind);
  return std::ranges::count(comparable, true);
}

}  // namespace nccltap::analysis
