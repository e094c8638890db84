#include "tests/analysis/job_plan.h"

#include <algorithm>
#include <array>
#include <cmath>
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
      dice.chance(0.05) ? dice.pick({128, 256, 512}) : dice.pick({4, 4, 8, 8, 16, 32, 64});
  plan.pipeline = dice.pick({1, 1, 1, 2, 4});
  plan.tensor = std::min(dice.pick({1, 1, 2, 4, 8}), ranks / plan.pipeline);
  plan.data = ranks / plan.pipeline / plan.tensor;
  plan.ranks_per_host = std::max(dice.pick({2, 4, 8}), plan.tensor);
  plan.microbatches = plan.pipeline > 1 ? dice.pick({2, 4}) : 1;
  plan.layers = plan.pipeline > 1 ? dice.pick({1, 2}) : dice.pick({2, 4, 6});
  plan.buckets = dice.pick({1, 2, 4, 6});
  plan.interleaves = dice.chance(0.5);
  plan.prefetches = plan.pipeline == 1 && plan.data > 1 && dice.chance(0.4);
  plan.copies = plan.prefetches && plan.data >= 4 && dice.chance(0.3) ? 2 : 1;
  plan.overlaps = !plan.prefetches && dice.chance(0.4);
  plan.reduces_loss = dice.chance(0.7);
  plan.host_waits = dice.chance(0.3);
}

void draw_record(Dice& dice, JobPlan& plan) {
  plan.records_waits = !dice.chance(1.0 / 6);
  // A sampled run must be longer to hold as much, which would take too long with many ranks.
  plan.sample = plan.ranks() <= 64 && dice.chance(1.0 / 6) ? dice.pick({4, 8}) : 1;
  plan.rotated_steps = dice.chance(0.15) ? 3 + dice.below(10) : 0;
  plan.steps = plan.rotated_steps + ((30 + dice.below(51)) * std::max(plan.sample / 2, 1));
}

// Without noise, and after the first step, which connects.
double step_time(JobPlan plan) {
  plan.jitter = 0;
  plan.roaming_slowness = 0;
  plan.gc_chance = 0;
  plan.step = 0;
  plan.every = 1;
  JobModel model(plan);
  model.run_step();
  model.run_step();
  const double before = model.now();
  model.run_step();
  return model.now() - before;
}

void draw_speeds(Dice& dice, JobPlan& plan) {
  plan.layer_ns = dice.between(2e6, 10e6);
  plan.bytes_per_ns = dice.chance(0.2) ? dice.between(1, 10) : dice.between(10, 100);
  for (int stage = 0; stage < plan.pipeline; ++stage) {
    plan.stage_work.push_back(dice.between(0.8, 1.3));
  }
  if (plan.pipeline > 1 && dice.chance(0.4)) {
    const int heavy = dice.chance(0.7) ? plan.pipeline - 1 : dice.below(plan.pipeline);
    plan.stage_work[heavy] = dice.between(1.3, 2.2);
  }
  plan.speed_spread = dice.between(0, 0.005);
}

void draw_noise(Dice& dice, JobPlan& plan) {
  plan.has_heavy_tail = dice.chance(0.35);
  // As many from 2 to 8% as from 8 to 30%.
  plan.jitter =
      plan.has_heavy_tail ? 0.02 * std::pow(15, dice.between(0, 1)) : dice.between(0.002, 0.025);
  plan.roaming_slowness = dice.chance(0.2) ? dice.between(0.05, 0.5) : 0;
  plan.stagger = dice.pick({0.0, 0.1, 0.5});
  plan.steady_stagger = dice.chance(0.5);
  plan.most_skew_ns = dice.pick({0.0, 1e6, 50e6});
  plan.most_drift_ppm = dice.pick({0.0, 30.0});
  if (dice.chance(0.2)) {
    const double pauses = dice.between(15, 60);
    plan.gc_chance = pauses / (plan.ranks() * (plan.steps - plan.rotated_steps));
    plan.gc_ns = dice.between(0.1, 1) * step_time(plan);
  }
}

void place_delay(Dice& dice, JobPlan& plan, double share) {
  constexpr int kTries = 50;
  // A pause that is like the collections of garbage around it is no fault.
  const double least_ns = plan.fault == Fault::pause ? std::max(100e6, 5 * plan.gc_ns) : 0;
  JobPlan trial = plan;
  trial.fault = Fault::none;
  for (int tries = 0; tries < kTries; ++tries) {
    plan.culprit = dice.below(plan.ranks());
    const auto launches = static_cast<int>(step_of(plan, plan.culprit).size());
    plan.position = plan.is_chronic() && dice.chance(0.3) ? -1 : dice.below(launches);
    plan.host_waits = plan.host_waits || (plan.fault != Fault::late_gpu && tries > 3);
    trial.host_waits = plan.host_waits;
    const double healthy = step_time(trial);
    plan.delay_ns = std::max(share * healthy, least_ns);
    JobPlan delayed = plan;
    delayed.fault = plan.is_chronic() ? plan.fault : Fault::late_cpu;
    if (step_time(delayed) - healthy >= 0.9 * plan.delay_ns) {
      return;
    }
  }
  // The very start of a step is where the least can absorb a delay.
  plan.culprit = dice.below(plan.tensor * plan.data);
  plan.position = 0;
}

int step_in_mid_run(Dice& dice, const JobPlan& plan) {
  const int third = (plan.steps - plan.rotated_steps) / 3;
  return plan.rotated_steps + third + dice.below(third);
}

bool has_peers(const JobPlan& plan) {
  return plan.tensor * plan.data > 1;
}

// A stage's only rank, or a communicator with no sibling, can be judged only against its own past.
void place_chronic(Dice& dice, JobPlan& plan) {
  if (plan.sample == 1 && (!has_peers(plan) || dice.chance(0.2))) {
    plan.step = step_in_mid_run(dice, plan);
  } else if (plan.sample == 1 && dice.chance(0.25)) {
    plan.every = dice.pick({2, 3, 5, 10, 25});
    plan.step = 1 + dice.below(plan.every);
    plan.steps = std::max(plan.steps, plan.rotated_steps + (3 * plan.every) + 5);
  }
  place_delay(dice, plan, plan.every * dice.pick({0.03, 0.05, 0.05, 0.08, 0.15, 0.5}));
}

void place_slow_group(Dice& dice, JobPlan& plan) {
  plan.culprit = dice.below(plan.ranks());
  plan.slowdown = dice.between(2, 6);
  plan.bytes_per_ns = dice.between(2, 20);
  if (plan.sample == 1 && (!has_siblings(plan) || dice.chance(0.4))) {
    plan.step = step_in_mid_run(dice, plan);
  }
}

// The first launch from a random one on that suits the fault.
void place_once(Dice& dice, JobPlan& plan) {
  plan.step = plan.rotated_steps + 3 + dice.below((plan.steps - plan.rotated_steps) / 2);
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
      const bool shows_stuck_gpu =
          launches[index].sampled && launches[index].plan->after == kNoLaunch;
      if (shows_stuck_gpu || plan.fault != Fault::gpu_stuck) {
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
  // Sampling misses most of what does not last all through the run, by design.
  const bool sees_changes = plan.sample == 1;
  const Fault slowing = dice.pick({Fault::late_cpu, Fault::late_cpu, Fault::late_gpu,
                                   Fault::late_gpu, Fault::late_gpu, Fault::late_in_call,
                                   Fault::slow_group, Fault::slow_group, Fault::pause});
  bool shows = sees_changes || has_peers(plan);
  if (slowing == Fault::slow_group) {
    shows = has_peers(plan) && (sees_changes || has_siblings(plan));
  } else if (slowing == Fault::pause) {
    shows = sees_changes;
  }
  return shows && dice.chance(0.75)
             ? slowing
             : dice.pick({Fault::mismatch, Fault::mismatch, Fault::never_calls, Fault::gpu_stuck,
                          Fault::stuck_in_call, Fault::dies, Fault::network_stuck});
}

void describe_fault(const JobPlan& plan, std::ostream& text) {
  text << kFaultNames[static_cast<std::size_t>(plan.fault)];
  if (plan.is_healthy()) {
    return;
  }
  text << " on rank " << plan.culprit;
  if (plan.fault == Fault::slow_group) {
    text << " from step " << plan.step << ", " << plan.slowdown << " times";
    return;
  }
  text << " at launch " << plan.position << " of step " << plan.step;
  if (plan.is_chronic()) {
    text << " and every " << plan.every;
  }
  if (plan.slows()) {
    text << ", " << plan.delay_ns / 1e6 << " ms";
  }
}

}  // namespace

std::string describe(const JobPlan& plan) {
  std::ostringstream text;
  text.precision(3);
  text << "seed " << plan.seed << ": tensor " << plan.tensor << " data " << plan.data
       << " pipeline " << plan.pipeline << (plan.interleaves && plan.pipeline > 1 ? " 1F1B" : "")
       << (plan.overlaps ? " overlapped" : "") << (plan.prefetches ? " FSDP" : "")
       << (plan.copies > 1 ? " hybrid" : "") << (plan.host_waits ? " host-bound" : "")
       << (plan.reduces_loss ? "" : " no-loss") << (plan.records_waits ? "" : " no-waits") << ", "
       << plan.steps << " steps";
  if (plan.rotated_steps > 0) {
    text << " less " << plan.rotated_steps << " rotated";
  }
  if (plan.sample > 1) {
    text << ", 1 in " << plan.sample << " timed";
  }
  text << ", " << plan.bytes_per_ns << " GB/s, stagger " << plan.stagger << ", jitter "
       << plan.jitter << (plan.has_heavy_tail ? " heavy-tailed" : "");
  if (plan.roaming_slowness > 0) {
    text << ", roaming " << plan.roaming_slowness;
  }
  if (plan.gc_chance > 0) {
    text << ", GC " << plan.gc_ns / 1e6 << " ms";
  }
  text << "; ";
  describe_fault(plan, text);
  return text.str();
}

JobPlan draw_job(std::uint64_t seed) {
  Dice dice(hash_combine(seed, 0));
  JobPlan plan{.seed = seed};
  draw_shape(dice, plan);
  draw_record(dice, plan);
  draw_speeds(dice, plan);
  draw_noise(dice, plan);
  plan.fault = draw_fault(dice, plan);
  if (plan.is_chronic()) {
    place_chronic(dice, plan);
  } else if (plan.fault == Fault::slow_group) {
    place_slow_group(dice, plan);
  } else if (plan.fault == Fault::pause) {
    place_delay(dice, plan, dice.between(1, 5));
    plan.step = plan.rotated_steps + 3 + dice.below(plan.steps - plan.rotated_steps - 5);
  } else if (plan.fault != Fault::none) {
    // A host that waits for a stuck GPU never makes the call, which is another fault.
    plan.host_waits = plan.host_waits && plan.fault != Fault::gpu_stuck;
    place_once(dice, plan);
  }
  return plan;
}

}  // namespace nccltap::jobs
