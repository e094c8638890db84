#include <cstdint>
#include <vector>

#include "catch_compat.h"
#include "tests/analysis/job_score.h"
#include "tests/analysis/made_up_run.h"
#include "tests/analysis/only_finding.h"

namespace nccltap::jobs {
namespace {

using analysis::Finding;
using analysis::FindingKind;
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
  const Result result = analyse_job(plan);
  // One that begins midway is a slowdown too.
  REQUIRE(result.findings.size() == (plan.step > 0 ? 2 : 1));
  const Finding& straggler = result.findings.front();
  CHECK(straggler.kind == FindingKind::straggler);
  CHECK(result.findings.back().ranks == Ranks{1});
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
  const JobPlan plan{.tensor = 2,
                     .pipeline = GENERATE(1, 2),
                     .microbatches = 2,
                     .buckets = 4,
                     .overlaps = true,
                     .jitter = 0.01,
                     .records_waits = GENERATE(true, false),
                     .fault = Fault::late_gpu,
                     .culprit = 3,
                     .position = -1,
                     .delay_ns = 8e6};
  CHECK(only_finding(analyse_job(plan), FindingKind::straggler).ranks == Ranks{3});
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
