// The budget, costs, losses and slowdowns, against the job model's own second run.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "catch_compat.h"
#include "tests/analysis/job_model.h"
#include "tests/analysis/job_score.h"
#include "tests/analysis/made_up_run.h"
#include "tests/analysis/only_finding.h"

namespace nccltap::jobs {
namespace {

using analysis::Cause;
using analysis::FindingKind;
using analysis::LossKind;

analysis::Loss loss_of(const analysis::Result& result, LossKind kind) {
  const auto found = std::ranges::find(result.losses, kind, &analysis::Loss::kind);
  return found == result.losses.end() ? analysis::Loss{} : *found;
}

double cost_ns_of(const analysis::Finding& finding) {
  return finding.cost.value_or(analysis::Cost{}).ns;
}

double step_of_job(const JobPlan& plan) {
  return true_cost(plan).step_ns;
}

TEST_CASE("the budget has the work, the waiting and the transfers of a blocking job") {
  MadeUpRun run(4);
  for (int rank = 0; rank < 4; ++rank) {
    for (std::int64_t step = 0; step < 20; ++step) {
      const std::int64_t work = rank == 2 ? 14 : 10;
      run[rank].call(kWorld, ((step * 17) + work) * kMillisecond, (step + 1) * 17 * kMillisecond);
    }
  }
  const analysis::Result result = run.analyse();
  const analysis::Budget budget = result.budget.value_or(analysis::Budget{});
  CHECK(budget.step_ns == 17 * kMillisecond);
  CHECK(budget.work_ns == 11 * kMillisecond);
  CHECK(budget.wait_ns == 3 * kMillisecond);
  CHECK(budget.transfer_ns == 3 * kMillisecond);
  CHECK(result.communicators.front().budget.value_or(analysis::CommunicatorBudget{}).wait_ns ==
        3 * kMillisecond);
  CHECK(cost_ns_of(only_finding(result, FindingKind::straggler)) == Approx(4e6));
  CHECK(loss_of(result, LossKind::exposed_transfer).cost.ns == Approx(3e6));
}

TEST_CASE("waiting for a rank without a file is not called transfer") {
  MadeUpRun run(4);
  run.warm_up(30);
  run.lose_file_of(2);
  const analysis::Result result = run.analyse();
  CHECK_FALSE(result.budget.has_value());
  CHECK(result.losses.empty());
}

TEST_CASE("a straggler costs what the same job wins without it") {
  const auto [fault, cause] =
      GENERATE(table<Fault, Cause>({{Fault::late_cpu, Cause::cpu_late},
                                    {Fault::late_gpu, Cause::gpu_busy},
                                    {Fault::late_in_call, Cause::inside_call}}));
  const int shape = GENERATE(0, 1, 2, 3);
  const JobPlan plan{.tensor = 2,
                     .pipeline = shape == 3 ? 2 : 1,
                     .microbatches = shape == 3 ? 4 : 1,
                     .layers = 4,
                     .buckets = 4,
                     .overlaps = shape == 1,
                     .prefetches = shape == 2,
                     .host_waits = GENERATE(false, true),
                     .jitter = 0.01,
                     .rotated_steps = GENERATE(0, 5),
                     .fault = fault,
                     .culprit = 5,
                     .position = fault == Fault::late_gpu ? -1 : 0,
                     .delay_ns = 20e6};
  CAPTURE(describe(plan));
  const analysis::Finding straggler = only_finding(analyse_job(plan), FindingKind::straggler);
  CHECK(straggler.ranks == std::vector{5});
  CHECK(straggler.cause == cause);
  CHECK(cost_ns_of(straggler) == Approx(true_cost(plan).ns).margin(0.02 * step_of_job(plan)));
}

TEST_CASE("a delay that comes every 25 steps is told as that") {
  const JobPlan plan{.steps = 90,
                     .jitter = 0.01,
                     .fault = Fault::late_cpu,
                     .culprit = 1,
                     .step = 7,
                     .every = 25,
                     .delay_ns = 60e6};
  const analysis::Finding straggler = only_finding(analyse_job(plan), FindingKind::straggler);
  CHECK(std::get<analysis::StragglerEvidence>(straggler.evidence).every == 25);
  CHECK(cost_ns_of(straggler) == Approx(true_cost(plan).ns).epsilon(0.1));
}

TEST_CASE("a run too long to keep gives the same answers from its sample") {
  const auto [fault, every, kind] =
      GENERATE(table<Fault, int, FindingKind>({{Fault::late_gpu, 1, FindingKind::straggler},
                                               {Fault::late_cpu, 25, FindingKind::straggler},
                                               {Fault::pause, 1, FindingKind::incident}}));
  const JobPlan plan{.tensor = 4,
                     .steps = 1200,
                     .layers = 6,
                     .jitter = 0.01,
                     .fault = fault,
                     .culprit = 9,
                     .step = fault == Fault::pause ? 777 : 0,
                     .every = every,
                     .delay_ns = fault == Fault::late_gpu ? 4e6 : 100e6};
  const analysis::Result result = analyse_job(plan);
  REQUIRE(result.budget.value_or(analysis::Budget{}).steps_replayed < plan.steps - 2);
  const analysis::Finding finding = only_finding(result, kind);
  CHECK(finding.ranks == std::vector{9});
  CHECK(cost_ns_of(finding) == Approx(true_cost(plan).ns).epsilon(0.1));
}

TEST_CASE("a pipeline with one rank a stage has its heavy stage and its bubble") {
  JobPlan plan{.data = 1,
               .pipeline = 4,
               .microbatches = 8,
               .interleaves = GENERATE(false, true),
               .reduces_loss = GENERATE(false, true),
               .stage_work = {0.8, 0.8, 1.6, 0.8},
               .records_waits = GENERATE(false, true)};
  CAPTURE(describe(plan));
  const analysis::Result result = analyse_job(plan);
  const double uneven = step_of_job(plan);
  plan.stage_work = {1, 1, 1, 1};
  const double even = step_of_job(plan);
  const analysis::Loss heavy = loss_of(result, LossKind::heavy_stage);
  CHECK(result.findings.empty());
  CHECK(heavy.ranks == std::vector{2});
  CHECK(heavy.stage == 2);
  CHECK(heavy.cost.ns == Approx(uneven - even).epsilon(0.15));
  // Three of the eleven slots of an even pipeline are idle.
  CHECK(loss_of(result, LossKind::pipeline_bubble).cost.ns == Approx(even * 3 / 11).epsilon(0.1));
}

TEST_CASE("a communicator with no sibling is judged against its own past") {
  const JobPlan plan{.steps = 60,
                     .buckets = 2,
                     .bytes_per_ns = 10,
                     .jitter = 0.01,
                     .fault = Fault::slow_group,
                     .step = 30,
                     .slowdown = 3};
  const analysis::Finding slowdown = only_finding(analyse_job(plan), FindingKind::slowdown);
  CHECK(slowdown.cause == Cause::slow_transfer);
  CHECK(std::get<analysis::SlowdownEvidence>(slowdown.evidence).step == 30);
  CHECK(cost_ns_of(slowdown) == Approx(true_cost(plan).ns).epsilon(0.05));
}

TEST_CASE("a stage's only rank is judged against its own past") {
  const JobPlan plan{.data = 1,
                     .pipeline = 4,
                     .steps = 60,
                     .microbatches = 4,
                     .jitter = 0.01,
                     .fault = Fault::late_gpu,
                     .culprit = 2,
                     .position = -1,
                     .step = 30,
                     .delay_ns = 20e6};
  const analysis::Finding slowdown = only_finding(analyse_job(plan), FindingKind::slowdown);
  CHECK(slowdown.ranks == std::vector{2});
  CHECK(cost_ns_of(slowdown) == Approx(true_cost(plan).ns).epsilon(0.05));
}

TEST_CASE("a slowdown in everyone's work names nobody") {
  MadeUpRun run(4);
  std::int64_t now = 0;
  for (int step = 0; step < 60; ++step) {
    const std::int64_t arrival = now + ((step < 40 ? 20 : 30) * kMillisecond);
    now = arrival + kMillisecond;
    for (int rank = 0; rank < 4; ++rank) {
      run[rank].call(kWorld, arrival, now);
    }
  }
  const analysis::Finding slowdown = only_finding(run.analyse(), FindingKind::slowdown);
  CHECK(slowdown.ranks.empty());
  CHECK(std::get<analysis::SlowdownEvidence>(slowdown.evidence).into ==
        analysis::SlowdownEvidence::Into::everyones_work);
  CHECK(cost_ns_of(slowdown) == Approx(10e6));
}

}  // namespace
}  // namespace nccltap::jobs
