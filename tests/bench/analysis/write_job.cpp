// write-job FOLDER RANKS OPERATIONS: writes the journals of a tensor, data and pipeline parallel
// job with at least that many operations on each rank and one slow GPU, and prints that rank.

#include <exception>
#include <iostream>
#include <optional>

#include "model/numbers.h"
#include "tests/analysis/job_journals.h"
#include "tests/analysis/job_program.h"

namespace nccltap::jobs {
namespace {

constexpr int kRanksPerReplica = 32;

JobPlan plan_for(int ranks, int operations) {
  JobPlan plan{.tensor = 8,
               .data = ranks / kRanksPerReplica,
               .pipeline = 4,
               .microbatches = 4,
               .layers = 4,
               .buckets = 4,
               .interleaves = true,
               .jitter = 0.01,
               .stagger = 0.1,
               .most_skew_ns = 50e6,
               .most_drift_ppm = 30,
               .fault = Fault::late_gpu,
               .culprit = ranks / 3,
               .position = -1,
               .delay_ns = 20e6};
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
  using nccltap::jobs::kRanksPerReplica;
  try {
    const int ranks = argc == 4 ? nccltap::parse_integer<int>(argv[2]).value_or(0) : 0;
    const int operations = argc == 4 ? nccltap::parse_integer<int>(argv[3]).value_or(0) : 0;
    if (ranks <= 0 || ranks % kRanksPerReplica != 0 || operations <= 0) {
      std::cerr << "usage: write-job FOLDER RANKS OPERATIONS, with RANKS a multiple of 32\n";
      return 2;
    }
    const nccltap::jobs::JobPlan plan = nccltap::jobs::plan_for(ranks, operations);
    nccltap::jobs::write_journals(plan, argv[1]);
    std::cout << plan.culprit << '\n';
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
