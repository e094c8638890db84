// When a rank is named, and when its slowness may be chance.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <variant>
#include <vector>

#include "catch_compat.h"
#include "tests/analysis/job_plan.h"
#include "tests/analysis/made_up_run.h"
#include "tests/analysis/only_finding.h"

namespace nccltap::jobs {
namespace {

// Steps of one blocking call, after each rank's work in milliseconds.
analysis::Result analyse_work(int ranks, int steps,
                              const std::function<std::int64_t(int, int)>& work_of) {
  MadeUpRun run(ranks);
  std::int64_t now = 0;
  for (int step = 0; step < steps; ++step) {
    std::vector<std::int64_t> arrivals(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      arrivals[rank] = now + (work_of(step, rank) * kMillisecond);
    }
    now = std::ranges::max(arrivals) + (100 * kMicrosecond);
    for (int rank = 0; rank < ranks; ++rank) {
      run[rank].call(kWorld, arrivals[rank], now);
    }
  }
  return run.analyse();
}

TEST_CASE("ranks that take turns to be slow are uneven work, with no culprit") {
  const int spell = GENERATE(1, 3, 10);
  Dice dice(GENERATE(range(0U, 10U)));
  std::vector<int> slow(200);
  std::ranges::generate(slow, [&] { return dice.below(8); });
  const analysis::Result result = analyse_work(
      8, 200, [&](int step, int rank) { return slow[step / spell] == rank ? 140 : 100; });
  CHECK(result.findings.empty());
  REQUIRE(result.losses.size() == 1);
  CHECK(result.losses.front().kind == analysis::LossKind::uneven_work);
  CHECK(result.losses.front().cost.ns == Approx(35e6).epsilon(0.01));
}

TEST_CASE("one rank that is always quick does not make its peers slow") {
  Dice dice(1);
  const auto work_of = [&](int /*step*/, int rank) {
    return rank == 0 ? 50 : 100 + dice.below(10);
  };
  CHECK(analyse_work(GENERATE(4, 8), 200, work_of).findings.empty());
}

TEST_CASE("a rank is named once its steps are enough, and until then a note says so") {
  const auto [ranks, steps, is_enough] = GENERATE(table<int, int, bool>(
      {{2, 8, false}, {2, 20, true}, {4, 5, false}, {4, 12, true}, {64, 10, true}}));
  CAPTURE(ranks, steps);
  const analysis::Result result =
      analyse_work(ranks, steps, [](int /*step*/, int rank) { return rank == 1 ? 120 : 100; });
  CHECK(result.findings.size() == (is_enough ? 1 : 0));
  CHECK(has_note(result, analysis::NoteTopic::too_few_steps) != is_enough);
}

TEST_CASE("one long pause does not make a slightly slower rank a straggler") {
  const auto work_of = [](int step, int rank) {
    const int pause = step == 20 ? 2000 : 0;
    return rank == 1 ? 102 + pause : 100;
  };
  const analysis::Finding incident =
      only_finding(analyse_work(4, 60, work_of), analysis::FindingKind::incident);
  CHECK(incident.ranks == std::vector{1});
}

TEST_CASE("a rank with two slow spells is blamed for both") {
  const analysis::Result result = analyse_work(4, 161, [](int step, int rank) {
    const bool is_slow = (step >= 20 && step < 45) || (step >= 110 && step < 130);
    return rank == 1 && is_slow ? 120 : 100;
  });
  const analysis::Finding straggler = only_finding(result, analysis::FindingKind::straggler);
  CHECK(straggler.cost.value_or(analysis::Cost{}).ns == Approx(45 * 20e6 / 160).epsilon(0.02));
  CHECK(result.losses.empty());
}

TEST_CASE("a rank that is slow in every step and slower in every tenth is blamed for both") {
  const analysis::Result result = analyse_work(4, 201, [](int step, int rank) {
    const int slow = step % 10 == 0 ? 170 : 110;
    return rank == 1 ? slow : 100 + (step * rank % 3);
  });
  const analysis::Finding straggler = only_finding(result, analysis::FindingKind::straggler);
  CHECK(straggler.cost.value_or(analysis::Cost{}).ns == Approx(15e6).epsilon(0.05));
}

TEST_CASE("ranks that each have their turn every few steps are nobody's fault") {
  Dice dice(GENERATE(range(0U, 5U)));
  const auto work_of = [&](int step, int rank) {
    return step % 20 == 5 * rank ? 300 + dice.below(100) : 100;
  };
  CHECK(analyse_work(4, GENERATE(80, 90, 400), work_of).findings.empty());
}

TEST_CASE("steps in which all ranks scatter more are no rank's period") {
  Dice dice(GENERATE(range(0U, 10U)));
  const auto work_of = [&](int step, int /*rank*/) {
    return 100 + (step % 10 == 0 ? dice.below(200) : 0);
  };
  CHECK(analyse_work(GENERATE(4, 16), 200, work_of).findings.empty());
}

TEST_CASE("a delay every few steps is found among others' longer pauses") {
  Dice dice(GENERATE(range(0U, 5U)));
  const auto work_of = [&](int step, int rank) {
    const int garbage = dice.chance(0.02) ? 60 + dice.below(60) : 0;
    return 100 + garbage + (rank == 2 && step % 10 == 3 ? 50 : 0);
  };
  const analysis::Finding straggler =
      only_finding(analyse_work(4, 121, work_of), analysis::FindingKind::straggler);
  CHECK(straggler.ranks == std::vector{2});
  CHECK(std::get<analysis::StragglerEvidence>(straggler.evidence).every == 10);
  CHECK(straggler.cost.value_or(analysis::Cost{}).ns == Approx(5e6).epsilon(0.25));
}

TEST_CASE("one of two ranks that becomes slow is named, and not the other for its few pauses") {
  const auto work_of = [](int step, int rank) {
    const int pause = rank == 1 && step % 3 == 0 && step < 10 ? 4 : 0;
    return 100 + pause + (rank == 0 && step >= 20 ? 8 : 0);
  };
  const analysis::Result result = analyse_work(2, 36, work_of);
  REQUIRE_FALSE(result.findings.empty());
  for (const analysis::Finding& finding : result.findings) {
    CHECK(finding.ranks == std::vector{0});
  }
  CHECK(result.findings.front().kind == analysis::FindingKind::straggler);
  CHECK(result.findings.front().cost.value_or(analysis::Cost{}).ns == Approx(8e6).epsilon(0.01));
}

TEST_CASE("a rank's past spell is not blamed for a later slowdown of all") {
  const analysis::Result result = analyse_work(4, 200, [](int step, int rank) {
    return (step >= 120 ? 130 : 100) + (rank == 1 && step >= 20 && step < 40 ? 25 : 0);
  });
  const auto slowdown =
      std::ranges::find(result.findings, analysis::FindingKind::slowdown, &analysis::Finding::kind);
  REQUIRE(slowdown != result.findings.end());
  CHECK(slowdown->ranks.empty());
}

TEST_CASE("ranks that are slow together in several spells are named together") {
  const analysis::Result result = analyse_work(
      8, 401, [](int step, int rank) { return rank >= 5 && step / 100 % 2 == 0 ? 130 : 100; });
  const analysis::Finding straggler = only_finding(result, analysis::FindingKind::straggler);
  CHECK(straggler.ranks == std::vector{5, 6, 7});
  // From the first spell's beginning to the second's end.
  CHECK(straggler.cost.value_or(analysis::Cost{}).ns == Approx(200 * 30e6 / 300).epsilon(0.02));
}

TEST_CASE("two ranks of a host that pause at different periods are two findings") {
  const analysis::Result result = analyse_work(8, 330, [](int step, int rank) {
    return 100 + (rank == 0 && step % 100 == 99 ? 800 : 0) +
           (rank == 3 && step % 25 == 7 ? 150 : 0);
  });
  REQUIRE(result.findings.size() == 2);
  const auto& rare = std::get<analysis::StragglerEvidence>(result.findings[0].evidence);
  const auto& frequent = std::get<analysis::StragglerEvidence>(result.findings[1].evidence);
  CHECK(rare.every == 100);
  CHECK(rare.each_ns == Approx(800e6).epsilon(0.01));
  CHECK(frequent.every == 25);
  CHECK(frequent.each_ns == Approx(150e6).epsilon(0.01));
}

TEST_CASE("checkpoints do not add to a slowdown, nor hide its rank") {
  const analysis::Result result = analyse_work(8, 200, [](int step, int rank) {
    return (step == 150 || step == 190 ? 1200 : 0) + (rank == 4 && step >= 100 ? 110 : 100);
  });
  const auto slowdown =
      std::ranges::find(result.findings, analysis::FindingKind::slowdown, &analysis::Finding::kind);
  REQUIRE(slowdown != result.findings.end());
  CHECK(slowdown->ranks == std::vector{4});
  CHECK(slowdown->cost.value_or(analysis::Cost{}).ns == Approx(10e6).epsilon(0.02));
}

TEST_CASE("two slow ranks of four are both named in a short record") {
  const analysis::Result result = analyse_work(4, GENERATE(range(17, 24)), [](int, int rank) {
    return 100 + (rank == 1 ? 30 : 0) + (rank == 2 ? 25 : 0);
  });
  CHECK(only_finding(result, analysis::FindingKind::straggler).ranks == std::vector{1, 2});
}

TEST_CASE("a pause of all ranks is nobody's") {
  CHECK(analyse_work(4, 60, [](int step, int rank) {
          return step == 20 ? 2000 + rank : 100;
        }).findings.empty());
}

}  // namespace
}  // namespace nccltap::jobs
