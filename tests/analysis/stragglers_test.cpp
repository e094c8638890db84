#include <cmath>
#include <cstdint>
#include <vector>

#include "analysis/delay/own_clock.h"
#include "catch_compat.h"
#include "report/sentences/notes.h"
#include "tests/analysis/job_score.h"
#include "tests/analysis/made_up_run.h"
#include "tests/analysis/only_finding.h"

namespace nccltap::jobs {
namespace {

using analysis::Finding;
using analysis::FindingKind;
using analysis::NoteTopic;
using analysis::Result;
using Ranks = std::vector<int>;

TEST_CASE("a delay is chronic when it begins midway, or comes every few steps") {
  JobPlan plan{.steps = 120, .jitter = 0.01, .fault = Fault::late_cpu, .culprit = 1};
  SECTION("midway") {
    plan.step = 80;
    plan.delay_ns = 1e6;
  }
  SECTION("every fifth step") {
    plan.every = 5;
    plan.delay_ns = 10e6;
  }
  const Finding straggler = only_finding(analyse_job(plan), FindingKind::straggler);
  CHECK(straggler.ranks == Ranks{1});
  CHECK(straggler.time_ns.has_value() == (plan.step > 0));
}

TEST_CASE("the waiting that others pass on is counted for its origin") {
  const Result result = analyse_job({.tensor = 4,
                                     .data = 4,
                                     .jitter = 0.01,
                                     .fault = Fault::late_gpu,
                                     .culprit = 5,
                                     .delay_ns = 5e6});
  // All 15 others wait 5 ms in each step after the first, though only 3 of them for rank 5 itself.
  CHECK(result.ranks[5].caused_wait_ns.value_or(0) == Approx(15 * 29 * 5e6).epsilon(0.1));
}

TEST_CASE("the tensor peers of a straggler are not blamed where buckets overlap compute") {
  const JobPlan plan = draw_job(1'000'034);
  REQUIRE((plan.is_chronic() && plan.overlaps && plan.tensor > 1));
  CHECK(only_finding(analyse_job(plan), FindingKind::straggler).ranks == Ranks{plan.culprit});
}

TEST_CASE("two slow ranks are both named, the worse first") {
  MadeUpRun run(8);
  run[2].facts.host = "node1";
  for (int rank = 0; rank < 8; ++rank) {
    const std::int64_t late = (rank == 5 ? 9 : 0) + (rank == 2 ? 3 : 0);
    for (std::int64_t step = 0; step < 20; ++step) {
      run[rank].call(kWorld, ((step * 20) + late) * kMillisecond,
                     ((step * 20) + 10) * kMillisecond);
    }
  }
  const Result result = run.analyse();
  REQUIRE(result.findings.size() == 2);
  CHECK(result.findings[0].ranks == Ranks{5});
  CHECK(result.findings[1].ranks == Ranks{2});
}

TEST_CASE("overlapped buckets do not multiply a small difference in speed") {
  const Result result = analyse_job({.data = 8,
                                     .steps = 60,
                                     .layers = 24,
                                     .buckets = 24,
                                     .overlaps = true,
                                     .jitter = 0.005,
                                     .speed_spread = 0.01});
  CHECK(result.findings.empty());
}

TEST_CASE("a pipeline's busiest stage is a note, since it has no peer") {
  const Result result =
      analyse_job({.data = 1, .pipeline = 4, .microbatches = 8, .stage_work = {1, 1, 1.5, 1}});
  CHECK(result.findings.empty());
  REQUIRE(has_note(result, NoteTopic::incomparable));
  CHECK_THAT(report::text_of(result.notes.back(), result).text,
             ContainsSubstring("that of rank 2 waits least"));
}

TEST_CASE("lateness within a poll's uncertainty is not held against a rank") {
  const std::int64_t uncertainty = GENERATE(kMillisecond / 10, 4 * kMillisecond);
  MadeUpRun run(4);
  for (int rank = 0; rank < 4; ++rank) {
    for (std::int64_t step = 0; step < 40; ++step) {
      const std::int64_t start = ((step * 20) + (rank == 2 ? 4 : 0)) * kMillisecond;
      Row& row = run[rank].call(kWorld, start, ((step * 20) + 10) * kMillisecond);
      row.timing = Timing::poll;
      row.uncertainty_ns = rank == 2 ? uncertainty : kMillisecond / 10;
    }
  }
  CHECK(run.analyse().findings.size() == (uncertainty < kMillisecond ? 1 : 0));
}

TEST_CASE("sampled jobs that overlap their operations have the culprit named, and nobody else") {
  // A percent of lateness carried through a few buckets; a later stage that the culprit holds up;
  // and a group whose shortest duration the culprit changes.
  const std::uint64_t seed =
      GENERATE(101123U, 113863U, 118194U, 208844U, 117506U, 210365U, 8008910U);
  const JobPlan plan = draw_job(seed);
  CAPTURE(describe(plan));
  REQUIRE((plan.overlaps && plan.sample > 1));
  const Score scored = score(plan, analyse_job(plan));
  CHECK(scored.is_right);
  CHECK_FALSE(scored.blames_innocent);
}

TEST_CASE("jobs in which a healthy rank only seems slow have it cleared") {
  const auto [seed, semblance] = GENERATE(table<std::uint64_t, const char*>({
      {4004079, "a drifting clock makes a long wait outlast the next start"},
      {4004517, "an overlapped operation shows the set-up's lateness again"},
      {300928, "the first step is much of a short record"},
      {4001953, "lateness is carried through a few sync points"},
      {300407, "it is the worst of many ranks over a few steps"},
      {302956, "it is the worst of many ranks over a few steps"},
      {304741, "it is the worst of many ranks over a few steps"},
      {305337, "it is the worst of many ranks over a few steps"},
      {305894, "it is the worst of many ranks over a few steps"},
      {9002691, "it is the worst of many ranks over a few samples"},
      {302308, "a place in the step has few samples"},
      {5003105, "a short stay in sampled buckets cancels its wait for the culprit"},
      {304106, "the culprit holds it up beside overlapped operations"},
      {13001351, "a slow group in the stage before holds it up under sampling"},
      {7001291, "the culprit's one pause holds it up beside overlapped operations"},
  }));
  const JobPlan plan = draw_job(seed);
  CAPTURE(semblance, describe(plan));
  CHECK_FALSE(score(plan, analyse_job(plan)).blames_innocent);
}

TEST_CASE("a pause is an incident, though another rank had a far longer one at another time") {
  constexpr std::int64_t kWork = 20'000'000;
  const int lesser_at = GENERATE(17, 23);
  MadeUpRun run(4);
  std::int64_t now = 0;
  for (int step = 0; step < 40; ++step) {
    const std::vector<std::int64_t> pauses{0, step == 20 ? 50 * kWork : 0,
                                           step == lesser_at ? 5 * kWork : 0, 0};
    const std::int64_t end = now + kWork + pauses[1] + pauses[2] + 1'000'000;
    for (int rank = 0; rank < 4; ++rank) {
      run[rank].call(kWorld, now + kWork + pauses[rank], end);
    }
    now = end;
  }
  const std::vector<Finding> findings = run.analyse().findings;
  REQUIRE(findings.size() == 2);
  CHECK(findings[0].ranks == Ranks{1});
  CHECK(findings[1].ranks == Ranks{2});
}

TEST_CASE("a rank's pauses are an incident, though a rarely used communicator sees their sum") {
  constexpr CommId kLogging = 2;
  constexpr std::int64_t kWork = 20'000'000;
  MadeUpRun run(4);
  run.add_communicator(kLogging, {0, 1, 2, 3});
  std::int64_t now = 0;
  for (int step = 0; step < 600; ++step) {
    const std::int64_t pause = step > 200 && step < 250 && step % 10 == 0 ? 5 * kWork : 0;
    const std::int64_t end = now + kWork + pause + 1'000'000;
    for (int rank = 0; rank < 4; ++rank) {
      run[rank].call(kWorld, now + kWork + (rank == 2 ? pause : 0), end).step = step;
      if (step % 50 == 49) {
        run[rank].call(kLogging, end + 100'000, end + 150'000).step = step;
      }
    }
    now = end + 150'000;
  }
  CHECK(only_finding(run.analyse(), FindingKind::incident).ranks == Ranks{2});
}

TEST_CASE("a long wait is no own time, though by the GPU's clock it outlasts the next start") {
  constexpr double kWait = 100e9;
  constexpr double kDrift = 30e-6;
  analysis::OwnClock clock;
  CHECK(clock.advance(0, 1e6, 0) == 0);
  CHECK(clock.advance(2e6, 2e6 + (kWait * (1 + kDrift)), 0) == 1e6);
  CHECK(std::abs(clock.advance(3e6 + kWait, 4e6 + kWait, 0) - 2e6) < 1.01 * kWait * kDrift);
}

TEST_CASE("the rank that a straggler sends to is cleared, though overlap misleads its own clock") {
  const JobPlan plan = draw_job(GENERATE(5003084U, 5003635U));
  REQUIRE((plan.overlaps && plan.pipeline > 1));
  CHECK(only_finding(analyse_job(plan), FindingKind::straggler).ranks == Ranks{plan.culprit});
}

TEST_CASE("a straggler is named though its own delay comes back to it through the pipeline") {
  const JobPlan plan = draw_job(GENERATE(5001787U, 5006675U));
  REQUIRE(plan.pipeline > 1);
  CHECK(only_finding(analyse_job(plan), FindingKind::straggler).ranks == Ranks{plan.culprit});
}

TEST_CASE("an uncertain clock does not turn an overlapped operation into a wait") {
  constexpr CommId kOther = kWorld + 1;
  MadeUpRun run(4);
  run.add_communicator(kOther, {0, 1, 2, 3});
  for (int rank = 0; rank < 4; ++rank) {
    for (std::int64_t step = 0; step < 60; ++step) {
      const auto at = [step](std::int64_t ms) { return ((step * 229) + ms) * kMillisecond; };
      // Within the healthy 2.5%.
      const int late = rank == 2 ? 4 : 0;
      const std::int64_t uncertainty = rank == 2 ? 21 * kMicrosecond : 8 * kMillisecond;
      run[rank].call(kWorld, at(200 + late), at(224)).uncertainty_ns = uncertainty;
      run[rank].call(kOther, at(210 + late), at(229)).uncertainty_ns = uncertainty;
    }
  }
  CHECK(run.analyse().findings.empty());
}

}  // namespace
}  // namespace nccltap::jobs
