#include <cmath>
#include <cstdint>
#include <vector>

#include "analysis/own_clock.h"
#include "catch_compat.h"
#include "tests/analysis/job_score.h"
#include "tests/analysis/made_up_run.h"

namespace nccltap::jobs {
namespace {

using analysis::Cause;
using analysis::Finding;
using analysis::FindingKind;
using analysis::NoteKind;
using analysis::Result;
using Ranks = std::vector<int>;

Finding only_finding(const Result& result, FindingKind kind) {
  REQUIRE(result.findings.size() == 1);
  REQUIRE(result.findings[0].kind == kind);
  return result.findings[0];
}

// Ranks 0 to 2 of 4 are in an AllReduce that rank 3 has no row of.
struct WaitingForRank3 {
  explicit WaitingForRank3(Status status = Status::running) {
    run.warm_up(3);
    for (int rank = 0; rank < 3; ++rank) {
      run[rank].unfinished(kWorld, kSecond, status);
    }
  }
  Finding hang() { return only_finding(run.analyse(), FindingKind::hang); }

  MadeUpRun run{4};
};

TEST_CASE("a hang says which operation, who entered and where the absent rank was last seen") {
  const Finding hang = WaitingForRank3().hang();
  CHECK(hang.ranks == Ranks{3});
  CHECK(hang.seq == 3);
  CHECK(hang.parties[0].ranks == Ranks{0, 1, 2});
  CHECK_THAT(hang.summary, ContainsSubstring("Rank 3 (host node0) never called it"));
  CHECK_THAT(hang.summary, ContainsSubstring("last seen in AllReduce #2"));
}

TEST_CASE("a short wait is no hang, unless it was aborted") {
  const Status status = GENERATE(Status::running, Status::aborted);
  WaitingForRank3 job(status);
  for (int rank = 0; rank < 4; ++rank) {
    job.run[rank].facts.heartbeat_ns = kEpoch + (5 * kSecond);
  }
  CHECK(job.run.analyse().findings.size() == (status == Status::aborted ? 1 : 0));
}

TEST_CASE("never called is not concluded where a call could have gone unseen") {
  WaitingForRank3 job;
  SECTION("its last calls may have been dropped") {
    job.run[3].facts.dropped = 5;
  }
  SECTION("it may be inside a graph's replay") {
    job.run[3].rows[1].status = Status::captured;
    CHECK(has_note(job.run.analyse(), NoteKind::graph_replays_unseen));
  }
  CHECK(job.hang().ranks.empty());
  CHECK_THAT(job.hang().summary, ContainsSubstring("not enough evidence"));
}

TEST_CASE("losing the oldest calls to the size cap does not hide who never called") {
  WaitingForRank3 job;
  job.run[3].rows.pop_front();
  job.run[3].facts.dropped = 1;
  CHECK(job.hang().ranks == Ranks{3});
}

TEST_CASE("a missing file is blamed only where nothing else explains the hang") {
  WaitingForRank3 job;
  SECTION("alone") {
    job.run.lose_file_of(3);
    CHECK(job.hang().cause == Cause::no_file);
  }
  SECTION("beside a rank that never called") {
    job.run.lose_file_of(1);
    CHECK(job.hang().cause == Cause::never_called);
  }
  CHECK(job.hang().ranks == Ranks{3});
}

TEST_CASE("one rank's file alone blames none of the others") {
  WaitingForRank3 job;
  for (const int rank : {1, 2, 3}) {
    job.run.lose_file_of(rank);
  }
  CHECK(job.hang().ranks.empty());
}

TEST_CASE("where no start was watched, a stuck GPU cannot be told from a stuck network") {
  WaitingForRank3 job(Status::queued);
  job.run[3].unfinished(kWorld, kSecond, Status::queued);
  for (int rank = 0; rank < 4; ++rank) {
    job.run[rank].rows.back().flags = flag::kUnsampled;
  }
  CHECK(job.hang().ranks.empty());
  CHECK_THAT(job.hang().summary, ContainsSubstring("start was not watched"));
}

TEST_CASE("a stalled timer alone is no hang") {
  WaitingForRank3 job(Status::unknown);
  job.run[3].unfinished(kWorld, kSecond, Status::unknown);
  CHECK(job.run.analyse().findings.empty());
  CHECK(has_note(job.run.analyse(), NoteKind::unfinished));
}

TEST_CASE("of two ranks in a deadlock, the one that left its pattern is at fault") {
  MadeUpRun run(2);
  run.add_communicator(2, {0, 1});
  for (std::int64_t call = 0; call < 20; ++call) {
    run[0].call(1 + (call % 2), call * kMillisecond, (call * kMillisecond) + 1000);
    run[1].call(1 + (call % 2), call * kMillisecond, (call * kMillisecond) + 1000);
  }
  run[0].unfinished(kWorld, kSecond, Status::running);
  run[0].unfinished(2, kSecond, Status::queued);
  run[1].unfinished(2, kSecond, Status::running);
  run[1].unfinished(kWorld, kSecond, Status::queued);

  const Finding hang = only_finding(run.analyse(), FindingKind::hang);
  CHECK(hang.cause == Cause::deadlock);
  CHECK(hang.cycle.size() == 2);
  CHECK(hang.ranks == Ranks{1});
}

TEST_CASE("the first mismatch is reported, in whichever argument") {
  MadeUpRun run(4);
  run.warm_up(10);
  for (int rank = 0; rank < 4; ++rank) {
    run[rank].rows[6].op = Op::reduce;
    run[rank].rows[6].root = 0;
  }
  run[0].rows[8].count = 1;
  Row& odd = run[2].rows[6];
  const Cause cause = GENERATE(Cause::op, Cause::count, Cause::dtype, Cause::redop, Cause::root);
  odd.op = cause == Cause::op ? Op::broadcast : odd.op;
  odd.count = cause == Cause::count ? 7 : odd.count;
  odd.dtype = cause == Cause::dtype ? DataType::int32 : odd.dtype;
  odd.redop = cause == Cause::redop ? RedOp::max : odd.redop;
  odd.root = cause == Cause::root ? 1 : odd.root;

  const Finding mismatch = only_finding(run.analyse(), FindingKind::mismatch);
  CHECK(mismatch.cause == cause);
  CHECK(mismatch.seq == 6);
  CHECK(mismatch.ranks == Ranks{2});
  CHECK(mismatch.parties[1].calls_before.back() == "#5 AllReduce(count 1024, float32, sum)");
}

TEST_CASE("between two ranks, only their history says who is wrong") {
  const int call = GENERATE(0, 5);
  MadeUpRun run(2);
  run.warm_up(10);
  run[0].rows[call].count = 7;
  CHECK(only_finding(run.analyse(), FindingKind::mismatch).ranks ==
        (call == 0 ? Ranks{} : Ranks{0}));
}

TEST_CASE("dropped records and uneven all-to-alls are no mismatch") {
  MadeUpRun run(3);
  run.warm_up(10);
  for (int rank = 0; rank < 3; ++rank) {
    run[rank].rows[4].count = 7;
    run[rank].rows[8].op = Op::all_to_all;
    run[rank].rows[8].count = 10 + rank;
  }
  run[1].rows.erase(run[1].rows.begin() + 3);
  run[1].facts.dropped = 1;
  CHECK(run.analyse().findings.empty());
  CHECK(has_note(run.analyse(), NoteKind::dropped));
}

TEST_CASE("a rank that calls once too often is blamed for the hang, not those who then exit") {
  MadeUpRun run(3);
  run.warm_up(5);
  run[1].rows[3].count = 7;
  run[1].unfinished(kWorld, kSecond, Status::running);
  const Result result = run.analyse();
  REQUIRE(result.findings.size() == 2);
  CHECK(result.findings[1].kind == FindingKind::hang);
  CHECK(result.findings[1].ranks == Ranks{1});
}

TEST_CASE("sampled jobs that overlap their operations have the culprit named, and nobody else") {
  // A percent of lateness carried through a few buckets; a later stage that the culprit holds up;
  // and a group whose shortest duration the culprit changes.
  const std::uint64_t seed = GENERATE(101123U, 113863U, 118194U, 208844U, 117506U, 210365U);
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
      {4001953, "lateness is carried through a few meetings"},
      {300407, "it is the worst of many ranks over a few steps"},
      {302956, "it is the worst of many ranks over a few steps"},
      {304741, "it is the worst of many ranks over a few steps"},
      {305337, "it is the worst of many ranks over a few steps"},
      {305894, "it is the worst of many ranks over a few steps"},
      {302308, "a place in the step has few samples"},
      {304106, "the culprit holds it up beside overlapped operations"},
  }));
  const JobPlan plan = draw_job(seed);
  CAPTURE(semblance, describe(plan));
  CHECK_FALSE(score(plan, analyse_job(plan)).blames_innocent);
}

TEST_CASE("a long wait is no own time, though by the GPU's clock it outlasts the next start") {
  constexpr double kWait = 100e9;
  constexpr double kDrift = 30e-6;
  analysis::OwnClock clock;
  CHECK(clock.advance(0, 1e6, 0) == 0);
  CHECK(clock.advance(2e6, 2e6 + (kWait * (1 + kDrift)), 0) == 1e6);
  CHECK(std::abs(clock.advance(3e6 + kWait, 4e6 + kWait, 0) - 2e6) < 1.01 * kWait * kDrift);
}

// Rank 1 receives from ranks 0 and 2 in turn.
struct MiddleStage {
  void pass(int sender, std::int64_t seq, std::uint64_t sent, std::uint64_t received) {
    now += 10 * kMillisecond;
    run[sender].transfer(Op::send, 1, seq, now, now + kMillisecond).count = sent;
    run[1].transfer(Op::recv, sender, seq, now, now + kMillisecond).count = received;
  }
  Ranks blamed() { return only_finding(run.analyse(), FindingKind::mismatch).ranks; }

  MadeUpRun run{3};
  std::int64_t now = 0;
};

TEST_CASE("the end of a transfer that leaves its pair's one size is at fault") {
  const int sender = GENERATE(0, 2);
  const bool receiver_is_wrong = GENERATE(false, true);
  MiddleStage stage;
  stage.pass(sender, 0, 100, 100);
  stage.pass(2 - sender, 0, 200, 200);
  stage.pass(sender, 1, receiver_is_wrong ? 100 : 200, receiver_is_wrong ? 200 : 100);
  CHECK(stage.blamed() == Ranks{receiver_is_wrong ? 1 : sender});
}

TEST_CASE("neither end of a transfer is blamed where the pair's sizes vary") {
  MiddleStage stage;
  stage.pass(0, 0, 3, 3);
  stage.pass(0, 1, 100, 100);
  // The sender has left out its header, and so repeats the last size.
  stage.pass(0, 2, 100, 3);
  CHECK(stage.blamed().empty());
}

TEST_CASE("ranks that only lost their peer are not at fault for the error") {
  MadeUpRun run(2);
  run[0].unfinished(kWorld, 2 * kSecond, Status::error).info = "ncclRemoteError: peer exited";
  run[1].unfinished(kWorld, kSecond, Status::error).info = "ncclUnhandledCudaError: out of memory";
  const Result result = run.analyse();
  REQUIRE(result.findings.size() == 2);
  CHECK(result.findings[0].ranks == Ranks{1});
  CHECK_THAT(result.findings[0].summary, ContainsSubstring("\"out of memory\""));
  CHECK(result.findings[1].ranks.empty());
}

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
  REQUIRE(has_note(result, NoteKind::not_enough_evidence));
  CHECK_THAT(result.notes.back().text, ContainsSubstring("that of rank 2 waits least"));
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

}  // namespace
}  // namespace nccltap::jobs
