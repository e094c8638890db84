#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <stdexcept>
#include <tuple>
#include <vector>

#include "analysis/analyse.h"
#include "analysis/diff.h"
#include "catch_compat.h"
#include "report/sentences/changes.h"
#include "tests/analysis/job_journals.h"
#include "tests/analysis/job_score.h"
#include "tests/analysis/made_up_run.h"

namespace nccltap::jobs {
namespace {

using analysis::Result;
constexpr std::int64_t kMs = kMillisecond;

TEST_CASE("a restart that reuses its communicator ids is another run") {
  MadeUpRun first(3);
  MadeUpRun second(3);
  first.lose_file_of(2);
  for (int rank = 0; rank < 3; ++rank) {
    // The rank that the first run lacks starts first.
    second[rank].facts.start_ns = kEpoch + ((200 - rank) * kSecond);
    second[rank].facts.heartbeat_ns = kEpoch + (300 * kSecond);
  }
  std::vector<RowSource*> sources = second.sources();
  sources.insert(sources.end(), {&first[0], &first[1]});

  const std::vector<analysis::Run> runs = analysis::find_runs(sources);
  REQUIRE(runs.size() == 2);
  CHECK(runs[0].sources == first.sources());
  CHECK(runs[1].sources == second.sources());
  CHECK(runs[0].ranks_expected == 3);
}

TEST_CASE("the job's name joins processes that share no communicator") {
  MadeUpRun run(2);
  run[1].facts.communicators[0].id = 2;
  run[0].facts.facts = {{"job", "a"}};
  run[1].facts.facts = {{"job", "b"}};
  CHECK(analysis::find_runs(run.sources()).size() == 2);
  run[1].facts.facts = {{"job", "a"}};
  CHECK(analysis::find_runs(run.sources()).size() == 1);
}

TEST_CASE("one process may hold several ranks") {
  MadeUpRun run(1);
  run[0].facts.world_size = 2;
  run[0].facts.communicators = {{.id = kWorld, .rank = 0, .size = 2, .global_rank = 0},
                                {.id = 2, .rank = 1, .size = 2, .global_rank = 1}};
  run[0].call(kWorld, 0, 5 * kMs);
  run[0].call(2, 4 * kMs, 5 * kMs);
  run[0].facts.communicators[1].id = kWorld;

  CHECK(run.analyse().coverage.ranks_found == 2);
  CHECK(run.annotate()[0].annotation.wait_ns == 4 * kMs);
}

TEST_CASE("the map of lateness leaves the first step out") {
  MadeUpRun run(3);
  for (std::int64_t step = 0; step < 20; ++step) {
    for (std::int64_t call = 0; call < 2; ++call) {
      const std::int64_t due = ((2 * step) + call) * 100 * kMs;
      const std::array<std::int64_t, 3> delays{step == 0 ? 50 * kMs : 0, 0, 5 * kMs};
      for (int rank = 0; rank < 3; ++rank) {
        run[rank].call(kWorld, due + delays[rank], due + (60 * kMs)).step = step;
      }
    }
  }
  const Result result = run.analyse();
  CHECK(std::ranges::max(result.lateness.cells) == 5 * kMs);
}

TEST_CASE("statistics are right, and quantiles within 1%") {
  MadeUpRun run(4);
  for (int rank = 0; rank < 4; ++rank) {
    for (std::int64_t call = 1; call <= 1000; ++call) {
      run[rank].call(kWorld, call * kMs, (call * kMs) + (call * 1000));
    }
  }
  const Result result = run.analyse();
  REQUIRE(result.operations.size() == 1);
  const analysis::OperationStats& stats = result.operations[0];
  const analysis::TimeStats time = stats.time.value_or(analysis::TimeStats{});
  CHECK(stats.calls == 4000);
  CHECK(stats.gpu_total_ns == 4 * 500'500'000LL);
  CHECK(time.min_ns == 1000);
  CHECK(time.max_ns == 1'000'000);
  CHECK(time.p50_ns == Approx(500e3).epsilon(0.01));
  CHECK(time.p99_ns == Approx(990e3).epsilon(0.01));
  CHECK(stats.busbw_gbs.value_or(0) == Approx(1.5 * 4096 / 500'500));
  CHECK(stats.share_of_run.value_or(0) == Approx(0.5005));
}

TEST_CASE("very many sizes are put in buckets") {
  MadeUpRun run(1);
  for (std::int64_t call = 0; call < 3072; ++call) {
    run[0].call(kWorld, call * kMs, (call * kMs) + 1).bytes = 1024 + call;
  }
  const Result result = run.analyse();
  REQUIRE(result.operations.size() == 2);
  CHECK(result.operations[0].bytes == 2048);
  CHECK(result.operations[0].max_bytes == 4095);
  CHECK(result.operations[1].calls == 1024);
}

TEST_CASE("a stall inside the call is the others' wait, and nobody's transfer") {
  MadeUpRun run(2);
  run[0].call(kWorld, 0, 23 * kMs);
  run[1].call(kWorld, 0, 23 * kMs).launch_return_ns = kEpoch + (20 * kMs);

  const std::vector<AnnotatedRow> rows = run.annotate();
  CHECK(rows[0].annotation.wait_ns == 20 * kMs);
  CHECK(rows[1].annotation.wait_ns == 0);
  CHECK(rows[0].annotation.transfer_ns == 3 * kMs);
  CHECK(rows[1].annotation.transfer_ns == 3 * kMs);
  CHECK(rows[0].annotation.last_rank == 1);
  CHECK(run.analyse().operations[0].transfer_busbw_gbs.value_or(0) == Approx(4096 / 3e6));
}

TEST_CASE("wait and transfer stay empty where they cannot be told") {
  MadeUpRun run(3);
  run.warm_up(1);
  REQUIRE(run.annotate()[0].annotation.wait_ns == 0);
  SECTION("a member is missing") {
    run.lose_file_of(2);
  }
  SECTION("the error is as long as the operation") {
    run[1].rows[0].uncertainty_ns = kMs;
  }
  CHECK_FALSE(run.annotate()[0].annotation.wait_ns);
}

TEST_CASE("rows come out whole and in order when a member has lost many") {
  constexpr int kCalls = 30'000;
  MadeUpRun run(2);
  run.warm_up(kCalls);
  run[1].rows.erase(run[1].rows.begin(), run[1].rows.begin() + (kCalls / 2));

  const std::vector<AnnotatedRow> rows = run.annotate();
  REQUIRE(rows.size() == kCalls * 3 / 2);
  int right = 0;
  for (int call = 0; call < kCalls; ++call) {
    const bool is_split = rows[call].annotation.wait_ns.has_value();
    right += rows[call].row.id == call && is_split == (call >= kCalls / 2) ? 1 : 0;
  }
  CHECK(right == kCalls);
}

TEST_CASE("a large communicator's members are compared though one is absent") {
  const int absent = GENERATE(0, 63, 64, 129);
  MadeUpRun run(130);
  run.warm_up(3);
  run[absent].rows.pop_back();
  run[100].rows.back().count = 7;

  const Result result = run.analyse();
  CHECK(result.coverage.with_wait == 2 * 130);
  REQUIRE_FALSE(result.findings.empty());
  CHECK(result.findings[0].kind == analysis::FindingKind::mismatch);
  CHECK(result.findings[0].ranks == std::vector{100});
}

TEST_CASE("grouped sends and receives are one all-to-all, and may be uneven") {
  MadeUpRun run(3);
  for (int rank = 0; rank < 3; ++rank) {
    for (int call = 0; call < 6; ++call) {
      const int peer = call / 2;
      const bool sends = call % 2 == 0;
      Row& row = run[rank].transfer(sends ? Op::send : Op::recv, peer, 0, rank * kMs, 6 * kMs);
      row.count = 1 + (sends ? (3 * rank) + peer : (3 * peer) + rank);
      row.bytes = 4 * row.count.value_or(0);
      row.launch = 0;
      row.launch_ops = 6;
      row.gpu_share_ns = row.gpu_dur_ns.value_or(0) / 6;
    }
  }
  const Result result = run.analyse();
  CHECK(result.findings.empty());
  REQUIRE(result.all_to_alls.size() == 1);
  CHECK(result.all_to_alls[0].calls == 3);
  CHECK(result.all_to_alls[0].uneven);
  CHECK(result.matrix.bytes == std::vector<std::int64_t>{4, 8, 12, 16, 20, 24, 28, 32, 36});
  CHECK(run.annotate()[5].annotation.wait_ns == 2 * kMs);
}

TEST_CASE("steps are found after the set-up, and overlapping operations count once") {
  MadeUpRun run(1);
  run.add_communicator(2, {0});
  run[0].call(kWorld, 0, kMs).op = Op::broadcast;
  for (std::int64_t step = 1; step <= 20; ++step) {
    run[0].call(kWorld, step * 10 * kMs, ((step * 10) + 3) * kMs);
    run[0].call(2, ((step * 10) + 2) * kMs, ((step * 10) + 4) * kMs);
  }
  const analysis::Steps steps = run.analyse().steps.value_or(analysis::Steps{});
  CHECK(steps.count == 20);
  CHECK(steps.calls_per_step == 2);
  CHECK(steps.p50_ns == 10 * kMs);
  CHECK(steps.communicating_share.value_or(0) == Approx(0.4));
  CHECK_FALSE(run.annotate().front().annotation.step);
  CHECK(run.annotate().back().annotation.step == 19);
}

TEST_CASE("each host's offset lies within its stated error, whatever links it") {
  const bool has_small_collective = GENERATE(true, false);
  const JobPlan plan{.tensor = 2,
                     .data = 2,
                     .pipeline = 2,
                     .ranks_per_host = 2,
                     .steps = 200,
                     .reduces_loss = has_small_collective,
                     .jitter = 0.02,
                     .stagger = 0.2,
                     .most_skew_ns = 50e6,
                     .most_drift_ppm = 40};
  const Result result = analyse_job(plan);
  REQUIRE(result.clocks.size() == 4);
  const auto since_start = static_cast<double>(result.coverage.start_ns.value_or(0) - kEpoch);
  for (int host = 1; host < 4; ++host) {
    const analysis::ClockAlignment& clock = result.clocks[host];
    const double drift = drift_ppm_of(plan, 0) - drift_ppm_of(plan, host);
    const double offset = skew_of(plan, 0) - skew_of(plan, host) + (drift * since_start / 1e6);
    CHECK(clock.offset_ns.value_or(0) == Approx(offset).margin(clock.error_ns.value_or(0)));
    CHECK(clock.error_ns < (has_small_collective ? 20 * kMicrosecond : 2 * kMs));
    CHECK(clock.drift_ppm.value_or(0) == Approx(drift).margin(has_small_collective ? 1 : 40));
  }
}

TEST_CASE("hosts are aligned though only the last of their communicators has calls") {
  constexpr int kOnHost = 4;
  constexpr std::int64_t kSkew = 30 * kMs;
  MadeUpRun run(2 * kOnHost);
  for (int gpu = 0; gpu < kOnHost; ++gpu) {
    run[kOnHost + gpu].facts.host = "node1";
    run.add_communicator(kWorld + 1 + gpu, {gpu, kOnHost + gpu});
  }
  for (std::int64_t start = 0; start < kSecond; start += 10 * kMs) {
    run[kOnHost - 1].call(kWorld + kOnHost, start, start + kMs);
    run[(2 * kOnHost) - 1].call(kWorld + kOnHost, start + kSkew, start + kSkew + kMs);
  }
  CHECK(run.analyse().clocks.at(1).offset_ns == -kSkew);
}

TEST_CASE("the result does not depend on the number of threads") {
  const JobPlan plan{.tensor = 4, .data = 4, .pipeline = 2, .steps = 200, .jitter = 0.02};
  const Result one = analyse_job(plan, 1);
  const Result many = analyse_job(plan, 5);
  CHECK(one.lateness.cells == many.lateness.cells);
  REQUIRE(one.operations.size() == many.operations.size());
  CHECK(one.coverage.with_wait == one.coverage.ops);
  CHECK(one.operations[0].wait_mean_ns == many.operations[0].wait_mean_ns);
  CHECK(one.ranks[7].caused_wait_ns == many.ranks[7].caused_wait_ns);
}

TEST_CASE("progress rises to its end, and what a callback throws comes out") {
  MadeUpRun run(2);
  run.warm_up(10);
  const analysis::Run found = analysis::find_runs(run.sources()).back();
  std::vector<double> parts;
  std::ignore = analysis::analyse(found, {.progress = [&](double part) { parts.push_back(part); }});
  CHECK(std::ranges::is_sorted(parts));
  CHECK(parts.back() == 1);
  const auto fail = [](double /*part*/) { throw std::runtime_error("stop"); };
  CHECK_THROWS_AS(analysis::analyse(found, {.progress = fail}), std::runtime_error);
}

TEST_CASE("absurd values are counted, and do no harm") {
  const std::int64_t absurd =
      GENERATE(std::numeric_limits<std::int64_t>::min(), std::int64_t{-1},
               3'999'999'999'999'999'999, std::numeric_limits<std::int64_t>::max());
  const auto field = GENERATE(&Row::seq, &Row::bytes, &Row::host_start_ns, &Row::launch_return_ns,
                              &Row::gpu_start_ns, &Row::gpu_dur_ns, &Row::gpu_share_ns,
                              &Row::uncertainty_ns, &Row::step, &Row::replay);
  MadeUpRun run(3);
  run[2].facts.host = "node1";
  run.warm_up(30);
  for (int call = 0; call < 30; call += 2) {
    run[2].rows[call].*field = absurd;
  }
  CHECK(run.analyse().coverage.ops == 90);
  CHECK(run.annotate().size() == 90);
}

TEST_CASE("a comparison says what got slower, and why") {
  JobPlan plan;
  const Result before = analyse_job(plan);
  CHECK_THAT(report::summary_of(analysis::compare(before, before), before, before).front(),
             ContainsSubstring("Nothing"));

  plan.seed = 1;
  plan.fault = Fault::late_gpu;
  plan.culprit = 2;
  plan.delay_ns = 5e6;
  const Result after = analyse_job(plan);
  const analysis::Difference difference = analysis::compare(before, after);
  const std::vector<std::string> summary = report::summary_of(difference, before, after);
  REQUIRE(summary.size() == 5);
  CHECK_THAT(summary[0], ContainsSubstring("New: straggler (rank 2)") && ContainsSubstring("5 ms"));
  CHECK_THAT(summary[1], ContainsSubstring("median step went from 12.9 ms to 17.9 ms"));
  // One rank of four works 5 ms longer, and the other three wait for it.
  CHECK_THAT(summary[2], ContainsSubstring("Work went from"));
  CHECK_THAT(summary[3],
             ContainsSubstring("Waiting for other ranks") && ContainsSubstring("3.75 ms"));
  CHECK_THAT(summary[4], ContainsSubstring("mostly in waiting"));
}

}  // namespace
}  // namespace nccltap::jobs
