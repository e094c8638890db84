// write-job FOLDER JOB RANKS OPERATIONS: writes the journals of a job with at least that many
// operations on each rank and one slow GPU, and prints that rank.

#include <exception>
#include <iostream>
#include <optional>
#include <string_view>

#include "model/numbers.h"
#include "tests/analysis/job_journals.h"
#include "tests/analysis/job_program.h"

namespace nccltap::jobs {
namespace {

std::optional<JobPlan> shape_of(std::string_view job) {
  if (job == "tensor") {
    return JobPlan{.tensor = 8, .pipeline = 4, .microbatches = 4, .layers = 4, .buckets = 4};
  }
  if (job == "pipeline") {
    return JobPlan{.pipeline = 16, .microbatches = 32, .layers = 1, .buckets = 4};
  }
  if (job == "experts") {
    return JobPlan{.tensor = 64, .layers = 1, .has_experts = true};
  }
  return std::nullopt;
}

JobPlan plan_for(JobPlan plan, int ranks, int operations) {
  plan.data = ranks / (plan.tensor * plan.pipeline);
  plan.interleaves = true;
  plan.has_stacks = true;
  plan.jitter = 0.01;
  plan.stagger = 0.1;
  plan.most_skew_ns = 50e6;
  plan.most_drift_ppm = 30;
  plan.fault = Fault::late_gpu;
  plan.culprit = ranks / 3;
  plan.position = -1;
  plan.delay_ns = 5e6 * plan.microbatches;
  int calls_per_step = 0;
  for (int stage = 0; stage < plan.pipeline; ++stage) {
    for (const PlannedLaunch& launch : step_of(plan, stage * plan.tensor * plan.data)) {
      calls_per_step += static_cast<int>(launch.calls.size());
    }
  }
  plan.steps = ((operations * plan.pipeline) + calls_per_step - 1) / calls_per_step;
  return plan;
}

}  // namespace
}  // namespace nccltap::jobs

int main(int argc, char** argv) {
  try {
    const int ranks = argc == 5 ? nccltap::parse_integer<int>(argv[3]).value_or(0) : 0;
    const int operations = argc == 5 ? nccltap::parse_integer<int>(argv[4]).value_or(0) : 0;
    const auto shape = nccltap::jobs::shape_of(argc == 5 ? argv[2] : "");
    if (!shape || ranks <= 0 || ranks % (shape->tensor * shape->pipeline) != 0 || operations <= 0) {
      std::cerr << "usage: write-job FOLDER tensor|pipeline|experts RANKS OPERATIONS, with RANKS a "
                   "multiple of 32, 16 or 64\n";
      return 2;
    }
    const nccltap::jobs::JobPlan plan = nccltap::jobs::plan_for(*shape, ranks, operations);
    nccltap::jobs::write_journals(plan, argv[1]);
    std::cout << plan.culprit << '\n';
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
