#include "report/sentences/notes.h"

#include "report/sentences/health.h"
#include "report/sentences/naming.h"
#include "report/sentences/vendor_terms.h"
#include "report/sentences/wording.h"

namespace nccltap::report {
namespace {

using analysis::Coverage;
using analysis::Note;

constexpr std::string_view kNotEnoughEvidence = "not_enough_evidence";

std::string paused_text(const Note& note, const Coverage& coverage) {
  std::string text = "Recording was paused on " + ranks_text(coverage.paused_ranks) +
                     (coverage.paused_ranks.size() > 1 ? ", for up to " : ", for ") +
                     duration_text(static_cast<double>(coverage.paused_ns)) +
                     ". No figure or finding covers the calls of that time.";
  if (!note.ranks.empty()) {
    text += " The record of " + ranks_text(note.ranks) +
            " ends in a pause, which would hide a hang there.";
  }
  return text;
}

std::string replays_text(const Coverage& coverage) {
  return "CUDA graphs captured " + count_text(coverage.captured, "call") + ", and " +
         (coverage.replayed > 0 ? "some of " : "") +
         "their replays were not seen: no figure or finding covers them. " +
         (coverage.timing == name_of(Timing::kernel)
              ? "Either they were never replayed, or NCCL does not report their kernels."
              : "Replays are followed where the job uses the shared " +
                    terms_of(coverage.vendor).runtime + " runtime." +
                    if_kernel_timing_exists(coverage.vendor,
                                            " Otherwise NCCL_TAP_TIMING=kernel, which needs NCCL "
                                            "2.27 or later, shows them."));
}

std::string no_replay_text(const Coverage& coverage) {
  return std::string(
             "No two steps in a row were recorded and timed on all ranks, so there is no budget, "
             "cost or loss.") +
         (coverage.sample > 1 ? " NCCL_TAP_SAMPLE=1 times every launch." : "");
}

std::string remedy_for_few_steps(const Note& note, const analysis::Result& result) {
  if (result.steps && result.steps->count > 2 * note.count + 2 && result.coverage.sample == 1) {
    return "No more steps of a job this large fit in the analysis.";
  }
  return result.steps && !result.steps->marked
             ? "A longer record would tell, or marking the steps if those found are too long."
             : "A longer record would tell.";
}

}  // namespace

NoteText text_of(const Note& note, const analysis::Result& result) {
  using enum analysis::NoteTopic;
  const Coverage& coverage = result.coverage;
  const std::string ranks = ranks_text(note.ranks);
  const std::string no_starts =
      "No operation has a start time on the GPU, so late ranks and slow groups could not be "
      "looked for.";
  const std::string open_ends =
      "The record ends with " + count_text(coverage.unfinished, "operation") + " unfinished.";
  switch (note.topic) {
    case machine_faults:
      return {"machine_faults",
              sentence_of(result.health.at(static_cast<std::size_t>(note.amount))) +
                  (note.count > 1
                       ? " That and " + count_text(note.count - 1, "other fault") + " explain"
                       : " That explains") +
                  " no finding."};
    case missing_ranks:
      return {"missing_ranks",
              "There is no file of " + ranks_text(coverage.missing_ranks) + " (" +
                  std::to_string(coverage.ranks_found) + " of " +
                  count_text(coverage.ranks_expected, "rank") +
                  " found). Communicators that lack a member have no wait and transfer. If the "
                  "hosts share no file system, gather their folders first."};
    case dropped:
      return {"dropped", "No record was kept of " + count_text(coverage.dropped, "call") + " on " +
                             ranks + ". The tables leave them out."};
    case paused:
      return {"paused", paused_text(note, coverage)};
    case damage:
      return {"damage", note.names.front()};
    case more_damage:
      return {"damage", "There are " + std::to_string(note.count) + " more such faults."};
    case replays_unseen:
      return {"graph_replays_unseen", replays_text(coverage)};
    case waits_unseen:
      return {"waits_unseen",
              "No wait for the GPU was seen on " + ranks +
                  ", as where the CUDA runtime is linked statically, so there is no exposed_ns."};
    case waits_partly_seen:
      return {"waits_unseen", "There were more streams or events on " + ranks +
                                  " than could be followed, so exposed_ns may be too low."};
    case python_unread:
      return {"python_unread", "There are no Python stacks of " + ranks +
                                   ": they cannot be read from " + list_text(note.names) +
                                   ". Usual builds of CPython 3.9 to 3.14 have them."};
    case timed_by_replay:
      return {"graph_replays_timed_whole",
              "Graph replays are timed as a whole, so the tables' times leave out " +
                  count_text(note.count, "replayed call") + '.' +
                  if_kernel_timing_exists(coverage.vendor, " NCCL_TAP_TIMING=kernel times each.")};
    case replay_ends_unseen:
      return {"graph_replays_unseen",
              "The ends of " + count_text(note.count, "replayed call") +
                  " are not known, so a hang in one cannot be seen. One possible cause is an NCCL "
                  "before 2.32.7, which can lose track of them."};
    case untimed:
      return {"untimed", no_starts};
    case untimed_and_unwatched:
      return {"untimed", no_starts +
                             " Ends were not watched either, so a hang in an operation that all "
                             "ranks called cannot be seen."};
    case sampled:
      return {"sampled", "Only " + percent_text(note.amount) +
                             " of the launches were timed. Totals of time cover those alone, a "
                             "one-off pause is easily missed, and a chronic delay takes more steps "
                             "to show."};
    case polled:
      return {"least_lateness",
              "Times come from polling. The least lateness that could have been seen is " +
                  duration_text(note.amount) + '.'};
    case clocks_apart:
      return {"clocks", "The clock of " + list_text(note.names) +
                            " could not be aligned with the lowest rank's, for want of a timed "
                            "operation that both end together. Times there are as recorded."};
    case unfinished:
      return {"unfinished", open_ends};
    case unfinished_unwatched:
      return {
          "unfinished",
          open_ends +
              " Some could not be watched, because the timer had stalled or the driver failed."};
    case no_step_replayed:
      return {kNotEnoughEvidence, no_replay_text(coverage)};
    case steps_too_large:
      return {kNotEnoughEvidence,
              "Two steps of this job hold more than the " + count_text(note.count, "call") +
                  " that can be analysed. So there is no budget, cost or loss."};
    case too_few_steps:
      return {kNotEnoughEvidence, capitalised(ranks) + " could be compared in only " +
                                      count_text(note.count, "step") +
                                      ", too few to tell a slow rank from chance. " +
                                      remedy_for_few_steps(note, result)};
    case adopted_comms:
      return {kNotEnoughEvidence,
              "The creation of " + count_text(note.count, "communicator") +
                  " was not seen, so their operations cannot be matched across ranks."};
    case incomparable:
      return {kNotEnoughEvidence, capitalised(ranks) + agree(note.ranks, " has", " have") +
                                      " no timed peer that does the same work, so cannot be named "
                                      "as slow. In a pipeline, a slow one shows as a heavy stage."};
    case settings_differ:
      return {"settings_differ", "Ranks differ in " + list_text(note.names) + '.'};
    case more_ranges:
      return {"left_out", "Only the " + count_text(note.count, "longest range") +
                              " are listed. A name that holds a step's number makes a new range in "
                              "each step: put the number in the metadata."};
    case more_stragglers:
      return {"left_out", "Only the worst stragglers are listed. Also affected: " + ranks + '.'};
    case more_incidents:
      return {"left_out", "Only the worst incidents are listed. Also affected: " + ranks + '.'};
    case pooled_comms:
      break;
  }
  return {"left_out", "The job ended many communicators. The tables give " +
                          count_text(note.count, "such communicator") + " as \"" +
                          note.names.front() + "\", together for each set of ranks."};
}

}  // namespace nccltap::report
