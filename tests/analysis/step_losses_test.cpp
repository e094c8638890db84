// How much of a step a slow rank is taken to lose, in data-parallel jobs of several shapes.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "catch_compat.h"
#include "tests/analysis/job_plan.h"
#include "tests/analysis/made_up_run.h"
#include "tests/analysis/only_finding.h"

namespace nccltap::jobs {
namespace {

using analysis::Finding;
using analysis::FindingKind;
using analysis::StragglerEvidence;

constexpr int kSlowRank = 3;

// Eight ranks, whose AllReduces last 1 ms from the last arrival, unless that is set.
class Job {
 public:
  // The slow rank of a mended job is like the others.
  explicit Job(bool is_mended = false) : is_mended_(is_mended) {}

  [[nodiscard]] double now() const { return now_; }

  // The number that the following calls give as their step.
  void mark(std::optional<std::int64_t> step) { step_ = step; }

  void keep_steady_pace() { pace_variation_ = 0; }

  void vary_blocking_work_by(double jitter) { jitter_ = jitter; }

  // As PyTorch does with blocking calls.
  void use_default_stream() { stream_ = 0; }

  void set_transfer(double length) { transfer_ = length; }

  void time_one_call_in(int calls) { sampling_ = calls; }

  // Each call follows `work`, and `loss` more on the slow rank. A rank's pace varies by step.
  void add_blocking_step(int calls, double work = 24e6, double loss = 2.4e6) {
    const std::vector<double> paces = draw(1 - pace_variation_, 1 + pace_variation_);
    for (int call = 0; call < calls; ++call) {
      std::vector<double> arrivals;
      for (int rank = 0; rank < kRanks; ++rank) {
        const double own = work + (rank == kSlowRank && !is_mended_ ? loss : 0);
        arrivals.push_back(now_ + (own * paces[rank] * dice_.between(1 - jitter_, 1 + jitter_)));
      }
      all_reduce(arrivals, call + 1);
    }
  }

  // The slow rank's loader takes `loss` longer. Then the compute runs on beside the buckets.
  void add_overlapped_step(int buckets, double loss, double compute = 90e6) {
    std::vector<double> arrivals = draw(now_, now_ + 1.5e6);
    arrivals[kSlowRank] += is_mended_ ? 0 : loss;
    const std::vector<double> called = arrivals;
    for (int bucket = 0; bucket < buckets; ++bucket) {
      for (double& arrival : arrivals) {
        arrival += compute / buckets * dice_.between(0.998, 1.002);
      }
      all_reduce(arrivals, bucket + 1, called);
    }
  }

  // As in DDP: a forward pass, and then a backward pass beside buckets that share one stream. The
  // GPUs differ steadily, and the slow rank's by `slowness`.
  void add_training_step(int buckets, double slowness, double compute) {
    const std::vector<double> paces = steady_paces(slowness);
    const std::vector<double> jitters = draw(0.998, 1.002);
    const double start = now_;
    for (int bucket = 1; bucket <= buckets; ++bucket) {
      const double work = compute * (1 + (2.0 * bucket / buckets)) / 3;
      std::vector<double> arrivals(kRanks);
      for (int rank = 0; rank < kRanks; ++rank) {
        arrivals[rank] = std::max(start + (work * paces[rank] * jitters[rank]), now_);
      }
      all_reduce(arrivals, bucket, std::vector<double>(kRanks, start));
    }
  }

  // The same GPUs at calls that block, after unequal work.
  void add_layers(int layers, double slowness) {
    const std::vector<double> paces = steady_paces(slowness);
    for (int call = 0; call < 2 * layers; ++call) {
      const double work = call % 2 == 0 ? 12e6 : 4e6;
      std::vector<double> arrivals(kRanks);
      for (int rank = 0; rank < kRanks; ++rank) {
        arrivals[rank] = now_ + about(work * paces[rank], 0.002);
      }
      all_reduce(arrivals, call + 1);
    }
  }

  // After `work`, a call that holds nobody up, and a blocking one just after it.
  void add_call_that_nobody_waits_for(Op op, double work) {
    std::vector<double> arrivals = draw(now_ + work, now_ + work + 500e3);
    for (int rank = 0; rank < kRanks; ++rank) {
      const double end = op == Op::broadcast ? arrivals[rank] : std::ranges::max(arrivals);
      run_[rank].call(kWorld, std::llround(arrivals[rank]), std::llround(end + 20e3)).op = op;
    }
    for (double& arrival : arrivals) {
      arrival += 1e6;
    }
    all_reduce(arrivals, 300);
  }

  // As when a loss is averaged for the log.
  void add_prompt_call() { all_reduce(draw(now_ + 100e3, now_ + 110e3), 100); }

  // All ranks pause alike.
  void add_pause(double length) { now_ += length; }

  // One rank writes, while the others wait at a barrier.
  void add_checkpoint(int writer, double length) {
    std::vector<double> arrivals = draw(now_ + 100e3, now_ + 110e3);
    arrivals[writer] += length;
    all_reduce(arrivals, 200);
  }

  [[nodiscard]] double about(double value, double variation) {
    return value * dice_.between(1 - variation, 1 + variation);
  }

  [[nodiscard]] analysis::Result analyse() { return run_.analyse(); }

  [[nodiscard]] bool has_straggler() {
    const std::vector<Finding> findings = analyse().findings;
    return std::ranges::find(findings, FindingKind::straggler, &Finding::kind) != findings.end();
  }

  [[nodiscard]] Finding straggler() {
    Finding finding = only_finding(analyse(), FindingKind::straggler);
    CHECK(finding.ranks == std::vector{kSlowRank});
    return finding;
  }

 private:
  static constexpr int kRanks = 8;

  [[nodiscard]] std::vector<double> steady_paces(double slowness) const {
    std::vector<double> paces{0.996, 1.002, 0.999, 1, 1.004, 0.998, 1.001, 1};
    paces[kSlowRank] += is_mended_ ? 0 : slowness;
    return paces;
  }

  std::vector<double> draw(double low, double high) {
    std::vector<double> values(kRanks);
    std::ranges::generate(values, [&] { return dice_.between(low, high); });
    return values;
  }

  // Unless `called` says otherwise, each rank calls as it arrives.
  void all_reduce(const std::vector<double>& arrivals, std::int64_t pages,
                  const std::vector<double>& called = {}) {
    now_ = std::ranges::max(arrivals) + transfer_;
    constexpr int kStretch = 256;
    const bool is_timed = calls_++ / kStretch % sampling_ == 0;
    for (int rank = 0; rank < kRanks; ++rank) {
      Row& row = run_[rank].call(kWorld, std::llround(arrivals[rank]), std::llround(now_));
      if (!called.empty()) {
        row.host_start_ns = row.launch_return_ns = kEpoch + std::llround(called[rank]) + pages;
      }
      row.bytes = 4096 * pages;
      row.step = step_;
      row.stream = stream_;
      if (!is_timed) {
        row.timing = Timing::none;
        row.flags = flag::kUnsampled;
        row.gpu_start_ns = row.gpu_dur_ns = row.gpu_share_ns = std::nullopt;
      }
    }
  }

  bool is_mended_;
  MadeUpRun run_{kRanks};
  Dice dice_{1};
  double now_ = 0;
  double pace_variation_ = 0.01;
  double jitter_ = 0.003;
  double transfer_ = 1e6;
  int sampling_ = 1;
  int calls_ = 0;
  std::uint64_t stream_ = 7;
  std::optional<std::int64_t> step_;
};

double measure_of(const Finding& finding, std::string_view name) {
  const auto found = std::ranges::find(finding.measures, name, &analysis::Measure::name);
  REQUIRE(found != finding.measures.end());
  return found->value;
}

// The slow rank must be named, with the time that a step wins in a second run without its fault.
void check_cost(int steps, int sampling, double tolerance,
                const std::function<void(Job&)>& add_step) {
  Job job;
  Job mended(/*is_mended=*/true);
  job.time_one_call_in(sampling);
  for (int step = 0; step < steps; ++step) {
    add_step(job);
    add_step(mended);
  }
  CHECK(measure_of(job.straggler(), "delay_ns") ==
        Approx((job.now() - mended.now()) / steps).epsilon(tolerance));
}

TEST_CASE("all of a slow rank's loss counts where each rank's speed varies from step to step") {
  const int calls = GENERATE(2, 3, 4, 8, 9);
  const int sampling = GENERATE(1, 4);
  check_cost(400, sampling, 0.05, [&](Job& job) { job.add_blocking_step(calls); });
}

TEST_CASE("lateness that is carried through overlapped buckets counts once") {
  const int buckets = GENERATE(2, 3, 5, 14);
  const int prompt_calls = GENERATE(0, 1, 6);
  const auto [steps, sampling] = GENERATE(table<int, int>({{20, 1}, {300, 1}, {400, 4}}));
  CAPTURE(buckets, prompt_calls, steps, sampling);
  const auto add_step = [&](Job& job, double loss) {
    job.add_overlapped_step(buckets, loss);
    for (int call = 0; call < prompt_calls; ++call) {
      job.add_prompt_call();
    }
  };
  check_cost(steps, sampling, 0.15, [&](Job& job) { add_step(job, 4e6); });
  Job healthy;
  healthy.time_one_call_in(sampling);
  for (int step = 0; step < steps; ++step) {
    add_step(healthy, 1.5e6);
  }
  CHECK(healthy.analyse().findings.empty());
}

TEST_CASE("a healthy overlapped job has no straggler, though all its steps vary in length") {
  const int buckets = GENERATE(3, 4, 5);
  const int steps = GENERATE(20, 40, 300);
  const double variation = GENERATE(0.0, 0.03, 0.1);
  CAPTURE(buckets, steps, variation);
  Job job;
  for (int step = 0; step < steps; ++step) {
    job.add_overlapped_step(buckets, 1.5e6, job.about(90e6, variation));
  }
  CHECK(job.analyse().findings.empty());
}

TEST_CASE("a slower GPU's loss counts once, however many buckets show it") {
  const auto [bucket_count, variance] = GENERATE(table<int, double>({{3, 0}, {3, 0.1}, {8, 0}}));
  const int buckets = bucket_count;
  const double variation = variance;
  const int prompt_calls = GENERATE(0, 1, 3);
  const auto [steps, sampling] = GENERATE(table<int, int>({{20, 1}, {200, 1}, {400, 4}}));
  CAPTURE(buckets, prompt_calls, variation, steps, sampling);
  const auto add_step = [&](Job& job, double slowness) {
    job.add_training_step(buckets, slowness, job.about(300e6, variation));
    for (int call = 0; call < prompt_calls; ++call) {
      job.add_prompt_call();
    }
  };
  check_cost(steps, sampling, 0.15, [&](Job& job) { add_step(job, 0.06); });
  Job healthy;
  healthy.time_one_call_in(sampling);
  for (int step = 0; step < steps; ++step) {
    add_step(healthy, 0.015);
  }
  CHECK(healthy.analyse().findings.empty());
}

TEST_CASE("buckets that nearly fill their stream do not multiply a loss") {
  const double transfer = GENERATE(12e6, 13.5e6, 14.5e6);
  const double slowness = GENERATE(0.0, 0.015, 0.1);
  CAPTURE(transfer, slowness);
  Job job;
  job.set_transfer(transfer);
  for (int step = 0; step < 80; ++step) {
    job.add_training_step(8, slowness, 180e6);
  }
  if (slowness < 0.025) {
    CHECK(job.analyse().findings.empty());
  } else {
    // Without recorded waits the peers' later buckets hide when they were ready, so it is a bound.
    const Finding finding = job.straggler();
    CHECK(measure_of(finding, "delay_ns") <= slowness * 180e6);
    CHECK(std::get<StragglerEvidence>(finding.evidence).bound == analysis::Bound::lower);
  }
}

TEST_CASE("a delay before each call counts each time in a loop without work") {
  const double loss = GENERATE(500e3, 20e6);
  Job job;
  for (int step = 0; step < 100; ++step) {
    job.add_blocking_step(6, 0, loss);
  }
  CHECK(measure_of(job.straggler(), "delay_ns") == Approx(6 * loss).epsilon(0.05));
}

TEST_CASE("steady differences between GPUs do not make blocking calls look overlapped") {
  const int layers = GENERATE(1, 4, 20);
  const auto [steps, sampling] = GENERATE(table<int, int>({{12, 1}, {100, 1}, {400, 4}}));
  CAPTURE(layers, steps, sampling);
  Job job;
  job.time_one_call_in(sampling);
  for (int step = 0; step < steps; ++step) {
    job.add_layers(layers, 0.1);
  }
  CHECK(measure_of(job.straggler(), "delay_ns") == Approx(layers * 1.6e6).epsilon(0.15));
}

TEST_CASE("one call that nobody waits for does not make a step's blocking calls look overlapped") {
  const auto [op, work] =
      GENERATE(table<Op, double>({{Op::all_reduce, 8e6}, {Op::broadcast, 30e6}}));
  CAPTURE(work);
  check_cost(100, 1, 0.1, [op = op, work = work](Job& job) {
    job.keep_steady_pace();
    job.vary_blocking_work_by(0.04);
    job.add_call_that_nobody_waits_for(op, work);
    job.add_blocking_step(40, 2e6, 300e3);
  });
}

TEST_CASE("a healthy overlapped job has no straggler, with evaluations between its steps") {
  const int buckets = GENERATE(3, 5);
  const int interval = GENERATE(1, 10);
  CAPTURE(buckets, interval);
  Job job;
  int mark = 0;
  for (int step = 1; step <= 100; ++step) {
    job.mark(mark++);
    job.add_overlapped_step(buckets, 1.5e6);
    if (step % interval == 0) {
      job.mark(mark++);
      job.add_blocking_step(1, 20e6, 0);
    }
  }
  CHECK(job.analyse().findings.empty());
}

TEST_CASE("one rank's final checkpoint does not make overlapped buckets look blocking") {
  const int buckets = GENERATE(3, 5, 14);
  const int writer = GENERATE(0, kSlowRank);
  CAPTURE(buckets, writer);
  Job job;
  for (int step = 0; step < 60; ++step) {
    job.mark(step);
    job.add_overlapped_step(buckets, 1.5e6);
  }
  job.add_checkpoint(writer, 2e9);
  CHECK_FALSE(job.has_straggler());
}

TEST_CASE("occasional short batches do not hide a slow rank") {
  Job job;
  job.use_default_stream();
  for (int step = 1; step <= 100; ++step) {
    const double batch = step % 10 == 0 ? 0.1 : 1;
    job.add_blocking_step(8, batch * 24e6, batch * 2.4e6);
  }
  CHECK(measure_of(job.straggler(), "delay_share") == Approx(2.4 / 27.4).epsilon(0.15));
}

TEST_CASE("many long pauses do not hide a slow rank") {
  Job job;
  for (int step = 1; step <= 600; ++step) {
    job.add_blocking_step(8);
    if (step % 40 == 0) {
      job.add_pause(60e9);
    }
  }
  CHECK(measure_of(job.straggler(), "delay_ns") == Approx(8 * 2.4e6).epsilon(0.15));
}

TEST_CASE("a rank that turns slow is found in a job that began with an evaluation") {
  Job job;
  job.use_default_stream();
  for (int step = 0; step < 1090; ++step) {
    job.mark(step);
    if (step < 1000) {
      job.add_blocking_step(1, 100e3, 0);
    } else {
      job.add_blocking_step(16, 24e6, step < 1060 ? 0 : 2.4e6);
    }
  }
  const std::vector<Finding> findings = job.analyse().findings;
  REQUIRE(findings.size() == 2);
  CHECK(findings[1].kind == FindingKind::slowdown);
  CHECK(findings[0].ranks == std::vector{kSlowRank});
  CHECK(measure_of(findings[0], "delay_ns") == Approx(16 * 2.4e6).epsilon(0.15));
}

TEST_CASE("a loss is measured over whole marked steps, though the first has other calls") {
  const int first_calls = GENERATE(1, 8, 30);
  Job job;
  job.keep_steady_pace();
  for (int step = 0; step < 12; ++step) {
    job.mark(step);
    job.add_blocking_step(step == 0 ? first_calls : 8);
  }
  CHECK(measure_of(job.straggler(), "period_ns") == Approx(8 * 27.4e6).epsilon(0.01));
}

TEST_CASE("the last marked step counts") {
  Job job;
  for (int step = 0; step < 12; ++step) {
    job.mark(step);
    job.add_blocking_step(3);
  }
  // The first has no known beginning.
  CHECK(measure_of(job.straggler(), "periods") == 11);
}

TEST_CASE("steps keep their length after the marks have stopped") {
  Job job;
  for (int step = 0; step < 300; ++step) {
    job.mark(std::min(step, 10));
    job.add_blocking_step(8);
  }
  const Finding straggler = job.straggler();
  CHECK(measure_of(straggler, "period_ns") == Approx(8 * 27.4e6).epsilon(0.01));
  CHECK(measure_of(straggler, "periods") > 290);
}

TEST_CASE("many short evaluation steps do not hide a rank that is slow in training") {
  const auto [rounds, evaluations] = GENERATE(table<int, int>({{1, 3000}, {6, 200}, {60, 4}}));
  const bool evaluates_first = GENERATE(true, false);
  CAPTURE(rounds, evaluations, evaluates_first);
  Job job;
  int step = 0;
  for (int phase = 0; phase < 2 * rounds; ++phase) {
    const bool evaluates = (phase % 2 == 0) == evaluates_first;
    for (int left = evaluates ? evaluations : 60 / rounds; left > 0; --left) {
      job.mark(step++);
      if (evaluates) {
        job.add_blocking_step(1, 100e3, 0);
      } else {
        job.add_blocking_step(16);
      }
    }
  }
  CHECK(measure_of(job.straggler(), "delay_share") == Approx(2.4 / 27.4).epsilon(0.15));
}

TEST_CASE("a rank that is slow only in a short evaluation does not slow the job") {
  const bool is_marked = GENERATE(true, false);
  const int evaluations = GENERATE(300, 1000);
  CAPTURE(is_marked, evaluations);
  Job job;
  for (int step = 0; step < 60 + evaluations; ++step) {
    job.mark(is_marked ? std::optional(step) : std::nullopt);
    if (step < 60) {
      job.add_blocking_step(2, 700e6, 0);
    } else {
      job.add_blocking_step(1, 2e6, 0.5e6);
    }
  }
  CHECK(job.analyse().findings.empty());
}

}  // namespace
}  // namespace nccltap::jobs
