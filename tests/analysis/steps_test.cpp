#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "catch_compat.h"
#include "tests/analysis/made_up_run.h"

namespace nccltap::jobs {
namespace {

constexpr std::int64_t kStep = 27 * kMillisecond;
constexpr std::int64_t kLayer = 1 << 20;

struct Call {
  Op op = Op::all_reduce;
  std::int64_t bytes = 0;
};
using Calls = std::vector<Call>;

Calls operator+(Calls calls, const Calls& more) {
  calls.insert(calls.end(), more.begin(), more.end());
  return calls;
}

Calls operator*(int times, const Calls& calls) {
  Calls all;
  for (int time = 0; time < times; ++time) {
    all.insert(all.end(), calls.begin(), calls.end());
  }
  return all;
}

Calls sum_of(std::int64_t bytes) {
  return {{Op::all_reduce, bytes}};
}

// The parameters of twelve transformer layers, one by one.
Calls weights(Op op) {
  return Calls{{op, 40 * kLayer}} + (12 * Calls{{op, 3072},
                                                {op, 3072},
                                                {op, 7 * kLayer},
                                                {op, 9216},
                                                {op, 2 * kLayer},
                                                {op, 3072},
                                                {op, 9 * kLayer},
                                                {op, 12288}});
}

// Two ranks that make the same calls.
class TwinRanks {
 public:
  // Spreads the calls evenly over that time.
  void make(const Calls& calls, std::int64_t duration_ns, int times = 1) {
    for (int time = 0; time < times; ++time) {
      for (std::int64_t index = 0; index < std::ssize(calls); ++index) {
        const std::int64_t start = now_ + (duration_ns * index / std::ssize(calls));
        for (const int rank : {0, 1}) {
          describe(run_[rank].call(kWorld, start, start + 1000), calls[index]);
        }
      }
      now_ += duration_ns;
    }
  }
  // Rank 1 never makes them.
  void hang_in(const Calls& calls) {
    for (const Call& call : calls) {
      describe(run_[0].unfinished(kWorld, now_, Status::queued), call);
    }
  }
  void wait(std::int64_t duration_ns) { now_ += duration_ns; }

  [[nodiscard]] std::optional<analysis::Steps> steps() { return run_.analyse().steps; }
  void check(std::int64_t count, const Calls& step) {
    const analysis::Steps found = steps().value_or(analysis::Steps{});
    CHECK(found.count == count);
    CHECK(found.calls_per_step == std::ssize(step));
    CHECK(found.p50_ns == kStep);
  }

 private:
  static void describe(Row& row, const Call& call) {
    row.op = call.op;
    row.bytes = call.bytes;
    row.count = call.bytes / 4;
  }

  MadeUpRun run_{2};
  std::int64_t now_ = 0;
};

struct Training {
  Calls first_step;
  Calls step;
};

std::vector<Training> trainings() {
  const Calls rebuild{{Op::broadcast, 308}, {Op::broadcast, 28}};
  const Calls buffers{{Op::broadcast, 1024}};
  const Calls buckets = sum_of(kLayer) + (5 * sum_of(3 * kLayer)) + sum_of(2 * kLayer);
  const Calls gather{{Op::all_gather, kLayer}};
  const Calls scatter{{Op::reduce_scatter, kLayer}};
  const Calls forward = Calls{{Op::all_gather, 5 * kLayer}} + (12 * gather);
  const Calls root{{Op::reduce_scatter, 5 * kLayer}};
  return {
      // Data parallel, with one bucket, and with several that are first sent as one.
      {sum_of(kLayer) + rebuild, sum_of(kLayer)},
      {buffers + sum_of(kLayer) + rebuild, buffers + sum_of(kLayer)},
      {sum_of(18 * kLayer) + rebuild, buckets},
      {sum_of(18 * kLayer) + sum_of(4), buckets + sum_of(4)},
      // Sharded, and with a prefetch that begins in the second step.
      {forward + (12 * (gather + scatter)) + root, forward + (12 * (gather + scatter)) + root},
      {forward + (12 * (gather + scatter)) + root,
       forward + gather + (11 * (gather + scatter)) + scatter + root},
  };
}

TEST_CASE("steps are found between any start-up and any end") {
  enum class Start : std::uint8_t { at_once, weights, barriers, bandwidth_test };
  enum class End : std::uint8_t { exit, hang, checkpoint };
  const std::size_t kind = GENERATE(range(std::size_t{0}, trainings().size()));
  const Start start =
      GENERATE(Start::at_once, Start::weights, Start::barriers, Start::bandwidth_test);
  const End end = GENERATE(End::exit, End::hang, End::checkpoint);
  const int steps = GENERATE(5, 30);
  CAPTURE(kind, start, end, steps);
  const Training training = trainings()[kind];

  TwinRanks job;
  if (start == Start::weights) {
    job.make(weights(Op::broadcast), 3 * kSecond);
  } else if (start == Start::barriers) {
    job.make(sum_of(4), 5 * kSecond, 6);
  } else if (start == Start::bandwidth_test) {
    job.make(sum_of(100 * kLayer), kMillisecond / 4, 200);
    job.wait(30 * kSecond);
  }
  job.make(training.first_step, 2 * kSecond);
  job.make(training.step, kStep, steps - 1);
  if (end == End::hang) {
    job.hang_in(2 * training.step);
  } else if (end == End::checkpoint) {
    job.make(weights(Op::all_gather), 4 * kSecond);
  }
  job.check(steps, training.step);
}

TEST_CASE("two steps may come before the calls settle, and neither is timed") {
  const Calls step = sum_of(kLayer) + sum_of(2 * kLayer);
  TwinRanks job;
  job.make(sum_of(3 * kLayer), kSecond, 2);
  job.make(step, kStep, 6);
  job.check(8, step);
  CHECK(job.steps().value_or(analysis::Steps{}).max_ns == kStep);
}

TEST_CASE("a job that hangs in its first step has no steps, whatever its start-up repeats") {
  TwinRanks job;
  job.make(weights(Op::broadcast), kSecond);
  job.hang_in(sum_of(kLayer));
  CHECK_FALSE(job.steps());
}

TEST_CASE("steps that reduce nothing are found too") {
  const Calls step{{Op::broadcast, 64}, {Op::all_gather, kLayer}};
  TwinRanks job;
  job.make(weights(Op::broadcast), 50 * kMillisecond);
  job.make(step, kStep, 10);
  job.check(10, step);
}

TEST_CASE("layers are not taken for steps where sizes change from step to step") {
  const auto step_of = [](std::int64_t tokens) {
    return (8 * sum_of(tokens * 1024)) + Calls{{Op::reduce_scatter, kLayer}};
  };
  TwinRanks job;
  for (int step = 0; step < 10; ++step) {
    job.make(step_of(100 + step), kStep);
  }
  job.check(10, step_of(1));
}

TEST_CASE("layers are not taken for steps where the forward pass has only some of their calls") {
  const Calls gather{{Op::all_gather, kLayer}};
  const Calls backward = gather + Calls{{Op::reduce_scatter, kLayer}} + sum_of(kLayer);
  // A record that the size cap has cut begins anywhere in the step.
  const Calls step = (6 * gather) + (6 * backward);
  const int first = GENERATE(range(0, 24));
  Calls turned = step;
  std::ranges::rotate(turned, turned.begin() + first);
  TwinRanks job;
  job.make(turned, kStep, 10);
  job.check(10, step);
}

TEST_CASE("layers are not taken for steps where the weights are handed out after them") {
  const Calls layer = sum_of(kLayer) + sum_of(2 * kLayer) + sum_of(3 * kLayer);
  const Calls step = (8 * layer) + Calls{{Op::all_gather, 24 * kLayer}};
  TwinRanks job;
  job.make(step, kStep, 10);
  job.check(10, step);
}

TEST_CASE("an evaluation every few steps does not change the step") {
  const Calls gather{{Op::all_gather, kLayer}};
  const Calls forward = Calls{{Op::all_gather, 5 * kLayer}} + (4 * gather);
  const auto [step, evaluation] = GENERATE_COPY(
      table<Calls, Calls>({{sum_of(kLayer) + (2 * sum_of(2 * kLayer)), (4 * gather) + sum_of(4)},
                           {forward + (4 * (gather + Calls{{Op::reduce_scatter, kLayer}})),
                            (3 * forward) + sum_of(4)}}));
  const int evaluations = GENERATE(2, 5);
  TwinRanks job;
  for (int round = 0; round < evaluations; ++round) {
    job.make(step, kStep, 20);
    job.make(evaluation, kStep);
  }
  job.make(step, kStep, 15);
  const analysis::Steps found = job.steps().value_or(analysis::Steps{});
  CHECK(found.calls_per_step == std::ssize(step));
  CHECK(found.p50_ns == kStep);
}

TEST_CASE("a metric or a checkpoint now and then does not change the step") {
  const Calls step = sum_of(kLayer) + sum_of(2 * kLayer) + sum_of(3 * kLayer);
  const std::vector<int> spells =
      GENERATE(std::vector{10, 10, 10, 10}, std::vector{3, 17, 1, 8, 11}, std::vector{20, 20});
  TwinRanks job;
  for (const int steps : spells) {
    job.make(step, kStep, steps);
    job.make(sum_of(4), kSecond);
  }
  job.check(40, step);
}

}  // namespace
}  // namespace nccltap::jobs
