#include "tests/analysis/job_plan.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <sstream>
#include <string_view>

#include "tests/analysis/job_model.h"

namespace nccltap::jobs {
namespace {

constexpr auto kFaultNames = std::to_array<std::string_view>(
    {"none", "killed", "late_cpu", "late_gpu", "late_in_call", "slow_group", "pause", "mismatch",
     "never_calls", "gpu_stuck", "stuck_in_call", "dies", "network_stuck"});

void draw_shape(Dice& dice, JobPlan& plan) {
  const int ranks =
      dice.chance(0.1) ? dice.pick({128, 256, 512}) : dice.pick({4, 4, 8, 8, 16, 32, 64});
  // Each stage has two ranks at least: one alone has nobody to be compared with.
  plan.pipeline = std::min(dice.pick({1, 1, 2, 4}), ranks / 2);
  plan.tensor = std::min(dice.pick({1, 1, 2, 4, 8}), ranks / plan.pipeline);
  plan.data = ranks / plan.pipeline / plan.tensor;
  plan.ranks_per_host = std::max(dice.pick({2, 4, 8}), plan.tensor);
  plan.microbatches = plan.pipeline > 1 ? dice.pick({2, 4}) : 1;
  plan.layers = plan.pipeline > 1 ? dice.pick({1, 2}) : dice.pick({2, 4, 6});
  plan.buckets = dice.pick({1, 2, 4, 6});
  plan.interleaves = dice.chance(0.5);
  plan.overlaps = dice.chance(0.3);
  plan.reduces_loss = dice.chance(0.7);
  plan.sample = dice.pick({1, 1, 1, 1, 4, 8});
  plan.steps = plan.sample == 1 ? dice.pick({20, 40, 60}) : 20 * plan.sample;
}

void draw_noise(Dice& dice, JobPlan& plan) {
  plan.layer_ns = dice.between(2e6, 10e6);
  plan.bytes_per_ns = dice.between(10, 100);
  for (int stage = 0; stage < plan.pipeline; ++stage) {
    plan.stage_work.push_back(dice.between(0.8, 1.3));
  }
  plan.jitter = dice.between(0.002, 0.025);
  plan.speed_spread = dice.between(0, 0.005);
  plan.stagger = dice.pick({0.0, 0.1, 0.5});
  plan.steady_stagger = dice.chance(0.5);
  plan.most_skew_ns = dice.pick({0.0, 1e6, 50e6});
  plan.most_drift_ppm = dice.pick({0.0, 30.0});
  plan.host_waits = dice.chance(0.3);
}

// Without noise, and after the first step, which connects.
double step_time(JobPlan plan) {
  plan.jitter = 0;
  plan.step = 0;
  plan.every = 1;
  JobModel model(plan);
  model.run_step();
  model.run_step();
  const double before = model.now();
  model.run_step();
  return model.now() - before;
}

void place_delay(Dice& dice, JobPlan& plan, double share) {
  constexpr int kTries = 50;
  JobPlan trial = plan;
  trial.fault = Fault::none;
  for (int tries = 0; tries < kTries; ++tries) {
    plan.culprit = dice.below(plan.ranks());
    const auto launches = static_cast<int>(step_of(plan, plan.culprit).size());
    plan.position = plan.is_chronic() && dice.chance(0.3) ? -1 : dice.below(launches);
    plan.host_waits = plan.host_waits || (plan.fault != Fault::late_gpu && tries > 3);
    trial.host_waits = plan.host_waits;
    const double healthy = step_time(trial);
    plan.delay_ns = std::max(share * healthy, plan.fault == Fault::pause ? 100e6 : 0);
    JobPlan delayed = plan;
    delayed.fault = plan.is_chronic() ? plan.fault : Fault::late_cpu;
    if (step_time(delayed) - healthy >= 0.9 * plan.delay_ns) {
      return;
    }
  }
  // Nothing absorbs a delay at the very start of a step.
  plan.culprit = dice.below(plan.tensor * plan.data);
  plan.position = 0;
}

// The first launch from a random one on that suits the fault.
void place_once(Dice& dice, JobPlan& plan) {
  plan.step = 3 + dice.below(plan.steps / 2);
  plan.culprit = dice.below(plan.ranks());
  JobPlan healthy = plan;
  healthy.fault = Fault::none;
  JobModel model(healthy);
  for (int step = 0;; ++step) {
    model.run_step();
    const std::vector<Happened>& launches = model.step_on(plan.culprit);
    const int count = static_cast<int>(launches.size());
    for (int index = dice.below(count); step >= plan.step && index < count; ++index) {
      // Where only its end is watched, a launch behind a stuck kernel looks like one that runs.
      const bool is_seen = launches[index].sampled || plan.fault != Fault::gpu_stuck;
      if (is_seen) {
        plan.step = step;
        plan.steps = std::max(plan.steps, step + 2);
        plan.position = index;
        return;
      }
    }
  }
}

Fault draw_fault(Dice& dice, const JobPlan& plan) {
  if (dice.chance(1.0 / 3)) {
    return dice.pick({Fault::none, Fault::none, Fault::killed});
  }
  if (dice.chance(0.55)) {
    return dice.pick({Fault::late_cpu, Fault::late_gpu, Fault::late_in_call});
  }
  const Fault fault = dice.pick({Fault::slow_group, Fault::pause, Fault::mismatch, Fault::mismatch,
                                 Fault::never_calls, Fault::gpu_stuck, Fault::stuck_in_call,
                                 Fault::dies, Fault::network_stuck});
  const bool has_siblings = membership(plan, 0, slow_axis(plan)).size < plan.ranks();
  // Sampling misses most one-off pauses, by design.
  if ((fault == Fault::slow_group && !has_siblings) || (fault == Fault::pause && plan.sample > 1)) {
    return Fault::never_calls;
  }
  return fault;
}

}  // namespace

std::string describe(const JobPlan& plan) {
  std::ostringstream text;
  text << "seed " << plan.seed << ": tensor " << plan.tensor << " data " << plan.data
       << " pipeline " << plan.pipeline << (plan.interleaves ? " 1F1B" : "")
       << (plan.overlaps ? " overlapped" : "") << (plan.host_waits ? " host-bound" : "") << ", "
       << plan.steps << " steps, 1 in " << plan.sample << " timed, jitter " << plan.jitter
       << ", stagger " << plan.stagger << ", " << kFaultNames[static_cast<std::size_t>(plan.fault)]
       << " on rank " << plan.culprit << " at launch " << plan.position << " of step " << plan.step
       << ", " << plan.delay_ns / 1e6 << " ms";
  return text.str();
}

JobPlan draw_job(std::uint64_t seed) {
  Dice dice(hash_combine(seed, 0));
  JobPlan plan{.seed = seed};
  draw_shape(dice, plan);
  draw_noise(dice, plan);
  plan.fault = draw_fault(dice, plan);
  if (plan.is_chronic()) {
    place_delay(dice, plan, dice.pick({0.05, 0.05, 0.08, 0.15, 0.5}));
  } else if (plan.fault == Fault::pause) {
    place_delay(dice, plan, dice.between(1, 5));
    plan.step = 3 + dice.below(plan.steps - 5);
  } else if (plan.fault == Fault::slow_group) {
    plan.culprit = dice.below(plan.ranks());
    plan.slowdown = dice.between(2, 4);
    plan.bytes_per_ns = dice.between(5, 20);
  } else if (plan.fault != Fault::none) {
    // A host that waits for a stuck GPU never makes the call, which is another fault.
    plan.host_waits = plan.host_waits && plan.fault != Fault::gpu_stuck;
    place_once(dice, plan);
  }
  return plan;
}

}  // namespace nccltap::jobs
