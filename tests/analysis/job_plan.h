#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#include "model/hash.h"

// A made-up training job. Nothing here knows how the analysis works.
namespace nccltap::jobs {

// The same numbers with every standard library.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : seed_(seed) {}

  // From `low` up to `high`.
  double between(double low, double high) {
    constexpr double kPerStep = 1.0 / static_cast<double>(std::uint64_t{1} << 53);
    return low +
           ((high - low) * static_cast<double>(hash_combine(seed_, rolls_++) >> 11) * kPerStep);
  }
  int below(int count) { return static_cast<int>(between(0, count)); }
  bool chance(double probability) { return between(0, 1) < probability; }
  template <typename Value>
  Value pick(std::initializer_list<Value> values) {
    return values.begin()[below(static_cast<int>(values.size()))];
  }

 private:
  std::uint64_t seed_;
  std::uint64_t rolls_ = 0;
};

enum class Fault : std::uint8_t {
  none,
  killed,
  // From some step on.
  late_cpu,
  late_gpu,
  late_in_call,
  slow_group,
  // In one step.
  pause,
  mismatch,
  never_calls,
  gpu_stuck,
  stuck_in_call,
  dies,
  network_stuck,
};

struct JobPlan {
  std::uint64_t seed = 0;
  // Ranks are numbered by stage, then replica, then tensor shard.
  int tensor = 1;
  int data = 4;
  int pipeline = 1;
  int ranks_per_host = 8;
  int steps = 30;
  int microbatches = 1;
  int layers = 2;
  int buckets = 1;
  // Megatron's one-forward-one-backward order with fused transfers; otherwise GPipe's.
  bool interleaves = false;
  // As in a Python job, so that reading them is part of a benchmark.
  bool has_stacks = false;
  // The tensor group holds experts: each layer sends them tokens and gets those back, in two uneven
  // all-to-alls of sends and receives.
  bool has_experts = false;
  // Gradients are reduced on a stream of their own, beside the last backward pass.
  bool overlaps = false;
  // As in FSDP, in place of buckets: each layer's weights are gathered on one stream a layer ahead,
  // and its gradients are scattered on another.
  bool prefetches = false;
  // As in HSDP, with `prefetches`: the data-parallel ranks hold so many copies of the weights, and
  // a third stream reduces over those what each scatter gave.
  int copies = 1;
  // Each step ends in a tiny AllReduce over all ranks.
  bool reduces_loss = true;
  // The host waits for the GPU before each call; otherwise only between steps.
  bool host_waits = false;

  double layer_ns = 2e6;
  double bytes_per_ns = 50;
  // Each stage's work, as a multiple of layer_ns. Empty means all 1.
  std::vector<double> stage_work;
  // The standard deviation of each stretch of compute, and how far ranks' speeds differ for good.
  double jitter = 0;
  double speed_spread = 0;
  // The jitter follows a power law; otherwise an exponential one.
  bool has_heavy_tail = false;
  // One rank at a time computes for this much longer, in spells of one to three steps.
  double roaming_slowness = 0;
  // The chance that a rank's host collects garbage in a step, and the mean time that it takes.
  double gc_chance = 0;
  double gc_ns = 0;
  // Large collectives end up to this part of their length apart; in ring order, or at random.
  double stagger = 0;
  bool steady_stagger = false;
  double most_skew_ns = 0;
  double most_drift_ppm = 0;
  // A power of two.
  int sample = 1;
  // Otherwise the journals hold no more than those of format 1.
  bool records_waits = true;
  // The size cap has removed so many steps, but for a part of the last two that differs by rank.
  int rotated_steps = 0;

  Fault fault = Fault::none;
  int culprit = 0;
  // Which of the culprit's launches in a step; -1 spreads a chronic delay over all.
  int position = 0;
  // The one step of a fault, or the first of one that lasts. A chronic delay then comes every so
  // many.
  int step = 0;
  int every = 1;
  double delay_ns = 0;
  double slowdown = 1;

  [[nodiscard]] int ranks() const { return tensor * data * pipeline; }
  [[nodiscard]] bool is_chronic() const {
    return fault >= Fault::late_cpu && fault <= Fault::late_in_call;
  }
  [[nodiscard]] bool is_healthy() const { return fault <= Fault::killed; }
  [[nodiscard]] bool slows() const { return fault >= Fault::late_cpu && fault <= Fault::pause; }
  // The fault begins in mid-run, and stays.
  [[nodiscard]] bool sets_in() const {
    return (is_chronic() || fault == Fault::slow_group) && every == 1 && step > 0;
  }
  [[nodiscard]] bool hangs() const { return fault >= Fault::never_calls; }
};

[[nodiscard]] std::string describe(const JobPlan& plan);

// A third are healthy. A delay is placed where it does slow the job if there is no noise,
// since a pipeline's bubble or a host that runs ahead can absorb one entirely.
[[nodiscard]] JobPlan draw_job(std::uint64_t seed);

}  // namespace nccltap::jobs
