#include "analysis/analyse.h"

#include <algorithm>
#include <iterator>
#include <memory>
#include <span>
#include <utility>

#include "analysis/comm_pools.h"
#include "analysis/delay_log.h"
#include "analysis/dump_findings.h"
#include "analysis/endings.h"
#include "analysis/errors.h"
#include "analysis/gaps.h"
#include "analysis/hangs.h"
#include "analysis/lateness_map.h"
#include "analysis/mismatches.h"
#include "analysis/missed_calls.h"
#include "analysis/notes.h"
#include "analysis/parallel.h"
#include "analysis/program_tables.h"
#include "analysis/second_pass.h"
#include "analysis/settings.h"
#include "analysis/slot_log.h"
#include "analysis/slow_groups.h"
#include "analysis/split.h"
#include "analysis/stages.h"
#include "analysis/standstill.h"
#include "analysis/step_meter.h"
#include "analysis/stragglers.h"
#include "analysis/study.h"
#include "analysis/suspects.h"
#include "analysis/tables.h"
#include "analysis/verdict.h"
#include "analysis/wait_history.h"
#include "analysis/waits.h"
#include "analysis/whereabouts.h"

namespace nccltap::analysis {
namespace {

constexpr int kBatchRows = 128;

// Everything that follows the second pass.
struct Observers final : PassObserver {
  explicit Observers(const Study& studied)
      : study(studied),
        stages(study),
        steps(study),
        waits(study),
        history(study),
        missed(study),
        mismatches(study),
        slots(study),
        lateness(study),
        delays(study, stages, slots, lateness) {}

  void launches_read(int worker, std::span<const RowContext> launches) override {
    steps.add_launches(worker, launches);
    history.add_launches(launches);
    if (slots.is_needed()) {
      for (const RowContext& context : launches) {
        slots.add_launch(context);
      }
    }
  }

  void matched(int /*shard*/, const Match& match) override {
    mismatches.add(match);
    missed.add(match);
    correct_late_returns(study, match);
    if (const std::optional<Split> split = Split::of(study, match)) {
      waits.add(match, *split);
    }
    delays.add(match);
  }

  const Study& study;
  Stages stages;
  StepMeter steps;
  Waits waits;
  WaitHistory history;
  MissedCalls missed;
  Mismatches mismatches;
  SlotLog slots;
  LatenessMap lateness;
  DelayLog delays;
};

struct Workings {
  Workings(const Run& run, const Options& options)
      : pools(run), study(pools.run(), options, Study::Rereading::in_short), seen(study) {}

  CommPools pools;
  Study study;
  Observers seen;
};

template <typename Item>
void append(std::vector<Item>& items, std::vector<Item> more) {
  std::ranges::move(more, std::back_inserter(items));
}

void add_waits(const Study& study, const Observers& seen, Result& result) {
  result.coverage = coverage_of(study);
  result.ranks = rank_summaries(study);
  result.communicators = communicator_summaries(study);
  seen.waits.fill(seen.stages, result);
  std::ranges::stable_sort(result.communicators, std::greater{}, &CommunicatorSummary::size);
}

void add_small_tables(const Study& study, const Observers& seen, Result& result) {
  result.all_to_alls = all_to_alls_of(study);
  result.matrix = byte_matrix_of(study);
  result.steps = seen.steps.steps();
  result.clocks = study.clocks.table(study.layout);
}

// What can be found without the tables.
struct Leads {
  std::vector<Suspect> by_step;
  std::vector<Suspect> by_slot;
};

Leads add_tables_and_find_leads(Study& study, Observers& seen, Result& result) {
  Leads leads;
  const auto search_steps = [&] {
    leads.by_step = suspects_by_step(study, seen.stages, seen.delays);
  };
  const auto search_slots = [&] {
    leads.by_slot = suspects_by_slot(study, seen.stages, seen.delays, seen.slots);
  };
  const auto add_operations = [&] {
    result.operations = study.scan.operations.statistics(study.layout, recorded_duration_of(study));
  };
  // The longest come first.
  side_by_side(study.workers, {search_steps, search_slots, [&] { study.transcripts = {}; },
                               [&] { add_waits(study, seen, result); }, add_operations,
                               [&] { add_small_tables(study, seen, result); },
                               [&] { result.lateness = seen.lateness.grid(); },
                               [&] { result.settings = settings_of(study.layout); }});
  add_program_tables(study, result);
  add_pauses(study.layout, result);
  return leads;
}

void add_slowness(const Study& study, const Observers& seen, const Endings& endings, Leads leads,
                  Result& result) {
  std::vector<Suspect> suspects = std::move(leads.by_step);
  append(suspects, std::move(leads.by_slot));
  // A stale record may end within the first steps, whose layers then pass for its steps.
  std::erase_if(suspects, [&](const Suspect& suspect) {
    return endings.of(study.layout.seats[suspect.seat].rank).is_stale;
  });
  add_stragglers(study, seen.stages, seen.delays, suspects, result);
  append(result.findings, find_slow_groups(study, result));
  add_incidents(study, seen.stages, seen.delays, result);
}

void add_findings_and_verdict(Study& study, const Observers& seen, const Options& options,
                              Leads leads, Result& result) {
  const Endings endings(study, seen.missed, options.is_running || may_have_gone_on(study.layout));
  const Standstill standstill(study, endings, seen.history.longest(), options.stall_ns);
  result.findings = seen.mismatches.findings();
  add_unmatched_splits(study.layout, result);
  add_hangs(study, endings, standstill, result);
  add_errors(study, endings, options.stall_ns, result);
  if (!is_mostly_unseen(study)) {
    add_slowness(study, seen, endings, std::move(leads), result);
  }
  for (Finding& finding : result.findings) {
    finding.hosts = study.layout.hosts_of(finding.ranks);
  }
  add_whereabouts(study, result);
  const std::size_t comparable = add_notes(study, seen.stages, result);
  result.verdict = verdict_of(study, endings, standstill, result, comparable);
}

}  // namespace

Result analyse(const Run& run, const Options& options) {
  const auto workings = std::make_shared<Workings>(run, options);
  if (options.leftovers != nullptr) {
    *options.leftovers = workings;
  }
  auto& [pools, study, seen] = *workings;
  run_second_pass(study, options, kBatchRows, seen);
  seen.delays.finish();

  Result result;
  Leads leads = add_tables_and_find_leads(study, seen, result);
  add_findings_and_verdict(study, seen, options, std::move(leads), result);
  pools.explain(result);
  return result;
}

}  // namespace nccltap::analysis
