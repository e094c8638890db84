#include "tests/analysis/job_model.h"

#include "catch_compat.h"
#include "tests/analysis/job_journals.h"
#include "tests/analysis/job_score.h"

namespace nccltap::jobs {
namespace {

TEST_CASE("a job has the same noise with and without its fault") {
  const JobPlan plan{.prefetches = true,
                     .jitter = 0.3,
                     .has_heavy_tail = true,
                     .roaming_slowness = 0.3,
                     .gc_chance = 0.2,
                     .gc_ns = 5e6,
                     .stagger = 0.5,
                     .fault = Fault::late_gpu,
                     .delay_ns = 1};
  CHECK(true_cost(plan).ns == Approx(0.5).margin(0.501));
}

TEST_CASE("a true cost is over the steps for which its fault lasts") {
  JobPlan plan{.steps = 31, .fault = Fault::late_gpu, .step = 10, .delay_ns = 3e6};
  CHECK(true_cost(plan).ns == Approx(3e6).epsilon(0.002));
  plan.every = 10;
  CHECK(true_cost(plan).ns == Approx(3e5).epsilon(0.002));
  plan.fault = Fault::pause;
  CHECK(true_cost(plan).ns == Approx(1e5).epsilon(0.002));
}

TEST_CASE("no job hangs without a fault that makes it") {
  const JobPlan experts{.tensor = 4, .has_experts = true};
  CHECK(JobModel(experts).run_step());
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    JobPlan plan = draw_job(seed);
    plan.fault = Fault::none;
    CHECK(JobModel(plan).run_step());
  }
}

TEST_CASE("hosts are aligned from the stretches that sampling picks") {
  const JobPlan plan{.ranks_per_host = 2,
                     .steps = 200,
                     .buckets = 6,
                     .jitter = 0.02,
                     .most_skew_ns = 50e6,
                     .sample = GENERATE(4, 64)};
  const analysis::Result result = analyse_job(plan);
  REQUIRE(result.clocks.size() == 2);
  CHECK(result.clocks[1].offset_ns.value_or(0) ==
        Approx(skew_of(plan, 0) - skew_of(plan, 1)).margin(20e3));
}

}  // namespace
}  // namespace nccltap::jobs
