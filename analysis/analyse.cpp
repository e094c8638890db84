#include "analysis/analyse.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "analysis/delay/slowness.h"
#include "analysis/delay/step_sample.h"
#include "analysis/delay/step_views.h"
#include "analysis/delay/timelines.h"
#include "analysis/faults/conclusion.h"
#include "analysis/faults/dump_findings.h"
#include "analysis/faults/endings.h"
#include "analysis/faults/errors.h"
#include "analysis/faults/final_state.h"
#include "analysis/faults/hangs.h"
#include "analysis/faults/mismatches.h"
#include "analysis/faults/missed_calls.h"
#include "analysis/faults/replay_order.h"
#include "analysis/faults/wait_chain.h"
#include "analysis/faults/wait_history.h"
#include "analysis/faults/whereabouts.h"
#include "analysis/health/actions.h"
#include "analysis/health/explanations.h"
#include "analysis/host/host_time.h"
#include "analysis/match/fused_launches.h"
#include "analysis/match/second_pass.h"
#include "analysis/match/split.h"
#include "analysis/run/comm_labels.h"
#include "analysis/run/comm_pools.h"
#include "analysis/run/gaps.h"
#include "analysis/run/mentions.h"
#include "analysis/run/scanned_job.h"
#include "analysis/run/stages.h"
#include "analysis/tables/lateness_map.h"
#include "analysis/tables/notes.h"
#include "analysis/tables/program_tables.h"
#include "analysis/tables/settings.h"
#include "analysis/tables/start_up_meter.h"
#include "analysis/tables/step_meter.h"
#include "analysis/tables/tables.h"
#include "analysis/tables/waits.h"

namespace nccltap::analysis {
namespace {

// The longer a round, the fewer operations are cut by its end. But all its entries are in memory.
int batch_rows_for(const Layout& layout) {
  constexpr int kRoundRows = 400'000;
  return std::clamp(kRoundRows / static_cast<int>(layout.sources.size() + 1), 128, 512);
}

// Everything that follows the second pass.
struct Observers final : PassObserver {
  explicit Observers(ScannedJob& scanned)
      : job(scanned),
        stages(job),
        steps(job),
        start_up(scanned),
        waits(job),
        fused(job),
        history(job),
        missed(job),
        mismatches(job),
        replay_order(job),
        lateness(job, stages),
        sample(scanned, stages),
        timelines(job, stages, sample) {}

  void row_read(int worker, int source, const Row& row, const RowContext& context) override {
    fused.row_read(source, row, context);
    replay_order.add(source, row, context);
    timelines.add_row(row, context);
    if (context.is_warm_up) {
      start_up.add(worker, row, context);
    }
    if (context.launch == nullptr) {
      return;
    }
    steps.add_launch(worker, context);
    history.add_launch(context);
  }

  void entries_made(int source, std::span<const Entry> entries) override {
    fused.entries_made(source, entries);
    timelines.add_entries(entries);
  }
  void batch_read(int source, std::int64_t settled_rows) override {
    fused.batch_read(source, settled_rows);
  }
  void round_ended() override {
    fused.round_ended(
        [this](const FusedLaunches::Part& part) { waits.add(part.entry, part.division); });
  }

  void matched(int worker, const Match& match) override {
    mismatches.add(match);
    missed.add(match);
    correct_late_returns(job, match);
    const std::optional<Split> split = Split::of(job, match);
    fused.matched(match, split);
    if (split) {
      waits.add(match, *split);
    }
    lateness.add(match);
    timelines.add_match(worker, match);
  }

  const ScannedJob& job;
  Stages stages;
  StepMeter steps;
  StartUpMeter start_up;
  Waits waits;
  FusedLaunches fused;
  WaitHistory history;
  MissedCalls missed;
  Mismatches mismatches;
  ReplayOrder replay_order;
  LatenessMap lateness;
  delay::StepSample sample;
  delay::Timelines timelines;
};

template <typename Item>
void append(std::vector<Item>& items, std::vector<Item> more) {
  std::ranges::move(more, std::back_inserter(items));
}

void add_tables(const ScannedJob& job, Observers& seen, Result& result) {
  result.coverage = coverage_of(job);
  result.ranks = rank_summaries(job);
  result.communicators = communicator_summaries(job);
  result.all_to_alls = all_to_alls_of(job);
  seen.waits.fill(result);
  result.operations = job.scan.operations.statistics(job.layout, recorded_duration_of(job),
                                                     seen.start_up.finish(result.coverage));
  result.matrix = byte_matrix_of(job);
  result.steps = seen.steps.steps();
  result.clocks = job.clocks.table(job.layout);
  result.lateness = seen.lateness.grid();
  result.settings = settings_of(job.layout);
}

void pass_on_vendor(Result& result) {
  const Vendor vendor = result.coverage.vendor;
  for (Finding& finding : result.findings) {
    finding.vendor = vendor;
  }
  for (Loss& loss : result.losses) {
    loss.vendor = vendor;
  }
  if (result.budget) {
    result.budget->vendor = vendor;
  }
}

void add_findings(ScannedJob& job, Observers& seen, const Options& options, Result& result) {
  const Endings endings(job, seen.missed, options.is_running || may_have_gone_on(job.layout));
  const FinalState final_state(job, endings, seen.history.longest(), options.stall_ns);
  result.findings = seen.mismatches.findings();
  append(result.findings, seen.replay_order.findings());
  add_unmatched_splits(job.layout, result);
  add_hangs(job, endings, final_state, result);
  add_wait_chain(job, final_state, result);
  add_errors(job, endings, options.stall_ns, result);
  result.conclusion = conclusion_of(job, endings, final_state);
  if (!result.conclusion.seen_and_whole_ns) {
    const delay::Model model(job, seen.stages, seen.timelines.finish());
    delay::add_slowness(model, result);
    host::add_host_time(model, job.scan.sites.pool, result);
    delay::add_step_views(model, job.scan.sites.pool, result);
  }
  for (Finding& finding : result.findings) {
    locate(job.layout, finding);
  }
  pass_on_vendor(result);
  add_whereabouts(job, result);
  add_notes(job, result);
  health::add_health(job, endings, result);
  health::add_actions(job, endings, result);
}

}  // namespace

Result analyse(const Run& run, const Options& options) {
  const CommPools pools(run);
  ScannedJob job(pools.run(), options);
  Observers seen(job);
  label_communicators(job, seen.stages);
  run_second_pass(job, options, batch_rows_for(job.layout), seen);

  Result result;
  add_tables(job, seen, result);
  add_program_tables(job, result);
  add_pauses(job.layout, result);
  add_findings(job, seen, options, result);
  std::ranges::stable_sort(result.communicators, std::greater{}, &CommunicatorSummary::size);
  pools.explain(result);
  return result;
}

}  // namespace nccltap::analysis
