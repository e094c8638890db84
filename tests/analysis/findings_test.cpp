#include "report/sentences/findings.h"

#include <cstdint>
#include <regex>
#include <vector>

#include "catch_compat.h"
#include "tests/analysis/made_up_run.h"
#include "tests/analysis/only_finding.h"

namespace nccltap::jobs {
namespace {

using analysis::Cause;
using analysis::Finding;
using analysis::FindingKind;
using analysis::NoteTopic;
using analysis::Result;
using Ranks = std::vector<int>;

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
  CHECK_THAT(report::summary_of(hang), ContainsSubstring("Rank 3 (host node0) never called it"));
  CHECK_THAT(report::summary_of(hang), ContainsSubstring("last seen in AllReduce #2"));
}

TEST_CASE("advice names the tools of the job's own GPUs") {
  using namespace analysis;
  std::vector<Finding> findings{
      {.cause = Cause::gpu_busy, .evidence = StragglerEvidence{}},
      {.evidence = SlowdownEvidence{.into = SlowdownEvidence::Into::ranks_work}},
      {.evidence = SlowdownEvidence{.into = SlowdownEvidence::Into::transfers}},
      {.evidence = SlowGroupEvidence{.spans_hosts = false}},
      {.evidence = SlowGroupEvidence{.spans_hosts = true}},
      {.evidence = ErrorEvidence{.result = "ncclUnhandledCudaError"}},
      {.cause = Cause::died, .evidence = HangEvidence{.reason = hang::AllCalled::entered}},
      {.cause = Cause::queued_behind_gpu_work,
       .evidence = HangEvidence{.reason = hang::AllCalled::queued}}};
  const std::regex nvidias("nvidia|cuda|CUDA|Xid|nvlink|nccl-tests|GPUDirect");
  const std::regex amds("amd-smi|amdgpu|rccl-tests");
  for (Finding& finding : findings) {
    finding.parties.push_back({.ranks = {0}});
    CHECK(std::regex_search(report::advice_of(finding), nvidias));
    finding.vendor = Vendor::amd;
    CHECK(std::regex_search(report::advice_of(finding), amds));
    CHECK_FALSE(std::regex_search(report::advice_of(finding), nvidias));
  }
}

TEST_CASE("of two waits for one rank the first is shown, whichever has the later heartbeat") {
  constexpr CommId kEarlier = 2;
  constexpr CommId kLater = 3;
  MadeUpRun run(4);
  run.add_communicator(kEarlier, {0, 2, 3});
  run.add_communicator(kLater, {1, 2});
  run.warm_up(3);
  run[0].unfinished(kEarlier, kSecond, Status::running);
  run[1].unfinished(kLater, kSecond + 1'000'000, Status::running);
  run[3].unfinished(kEarlier, kSecond + 2'000'000, Status::running);
  run[GENERATE(0, 1, 3)].facts.heartbeat_ns = kEpoch + (101 * kSecond);
  const Finding hang = only_finding(run.analyse(), FindingKind::hang);
  CHECK(hang.ranks == Ranks{2});
  CHECK(hang.comm == kEarlier);
}

TEST_CASE("a crash is judged by the wait that lasted, not that of a neighbour killed with it") {
  constexpr CommId kNeighbours = 2;
  constexpr CommId kSurvivors = 3;
  MadeUpRun run(3);
  run.add_communicator(kNeighbours, {0, 2});
  run.add_communicator(kSurvivors, {1, 2});
  run.warm_up(3);
  run[0].unfinished(kNeighbours, kSecond, Status::running);
  run[1].unfinished(kSurvivors, kSecond + 20'000'000, Status::running);
  run[2].facts.heartbeat_ns = kEpoch + kSecond;
  run[0].facts.heartbeat_ns = kEpoch + kSecond + GENERATE(kSecond / 4, 3 * kSecond);
  const Finding hang = only_finding(run.analyse(), FindingKind::hang);
  CHECK(hang.ranks == Ranks{2});
  CHECK(hang.cause == Cause::died);
  CHECK(hang.comm == kSurvivors);
}

TEST_CASE("in a running job a wait below the stall time is no hang, unless it was aborted") {
  const Status status = GENERATE(Status::running, Status::aborted);
  WaitingForRank3 job(status);
  for (int rank = 0; rank < 4; ++rank) {
    job.run[rank].facts.heartbeat_ns = kEpoch + (5 * kSecond);
  }
  CHECK(job.run.analyse({.is_running = true}).findings.size() ==
        (status == Status::aborted ? 1 : 0));
  CHECK(job.hang().ranks == Ranks{3});
}

TEST_CASE("never called is not concluded where a call could have gone unseen") {
  WaitingForRank3 job;
  SECTION("its last calls may have been dropped") {
    job.run[3].facts.dropped = 5;
  }
  SECTION("it may be inside a graph's replay") {
    job.run[3].rows[1].status = Status::captured;
    CHECK(has_note(job.run.analyse(), NoteTopic::replays_unseen));
  }
  CHECK(job.hang().ranks.empty());
  CHECK_THAT(report::summary_of(job.hang()), ContainsSubstring("not enough evidence"));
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
  CHECK_THAT(report::summary_of(job.hang()), ContainsSubstring("start was not watched"));
}

TEST_CASE("a stalled timer alone is no hang") {
  WaitingForRank3 job(Status::unknown);
  job.run[3].unfinished(kWorld, kSecond, Status::unknown);
  CHECK(job.run.analyse().findings.empty());
  CHECK(has_note(job.run.analyse(), NoteTopic::unfinished_unwatched));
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
  CHECK(report::calls_before(mismatch.parties[1]).back() ==
        "#5 AllReduce(count 1024, float32, sum)");
}

TEST_CASE("between two ranks, only their history says who is wrong") {
  const int call = GENERATE(0, 5);
  MadeUpRun run(2);
  run.warm_up(10);
  run[0].rows[call].count = 7;
  CHECK(only_finding(run.analyse(), FindingKind::mismatch).ranks ==
        (call == 0 ? Ranks{} : Ranks{0}));
}

TEST_CASE("of two ranks, the one that leaves the pattern for good may be right to") {
  MadeUpRun run(2);
  run.warm_up(10);
  // Rank 0 makes a step too many, and rank 1 goes on to a barrier.
  run[0].unfinished(kWorld, kSecond, Status::running);
  run[1].unfinished(kWorld, kSecond, Status::running).count = 1;
  const Result result = run.analyse();
  REQUIRE(result.findings.size() == 2);
  CHECK(result.findings[0].ranks.empty());
  CHECK(result.findings[1].ranks.empty());

  // But if it then makes the usual call, it had put one in.
  run[1].unfinished(kWorld, kSecond, Status::queued);
  CHECK(run.analyse().findings.front().ranks == Ranks{1});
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
  CHECK(has_note(run.analyse(), NoteTopic::dropped));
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

TEST_CASE("the end of a transfer that leaves its pair's one size and returns to it is at fault") {
  const int sender = GENERATE(0, 2);
  const bool receiver_is_wrong = GENERATE(false, true);
  MiddleStage stage;
  for (std::int64_t seq = 0; seq < 4; ++seq) {
    stage.pass(sender, seq, 100, 100);
    stage.pass(2 - sender, seq, 200, 200);
  }
  stage.pass(sender, 4, receiver_is_wrong ? 100 : 200, receiver_is_wrong ? 200 : 100);
  // The last batch may rightly be of another size.
  CHECK(stage.blamed().empty());
  stage.pass(sender, 5, 100, 100);
  CHECK(stage.blamed() == Ranks{receiver_is_wrong ? 1 : sender});
}

TEST_CASE("neither end of a transfer is blamed where the pair's sizes vary") {
  MiddleStage stage;
  stage.pass(0, 0, 3, 3);
  stage.pass(0, 1, 100, 100);
  stage.pass(0, 2, 3, 3);
  stage.pass(0, 3, 100, 100);
  // The sender has left out its header, and so repeats the last size.
  stage.pass(0, 4, 100, 3);
  CHECK(stage.blamed().empty());
}

TEST_CASE("neither end of a transfer is blamed after only a few of one size") {
  const int headers = GENERATE(1, 3);
  MiddleStage stage;
  for (std::int64_t seq = 0; seq < headers; ++seq) {
    stage.pass(0, seq, 3, 3);
  }
  // The receiver expects another header.
  stage.pass(0, headers, 100, 3);
  CHECK(stage.blamed().empty());
}

TEST_CASE("ranks that only lost their peer are not at fault for the error") {
  MadeUpRun run(2);
  run[0].unfinished(kWorld, 2 * kSecond, Status::error).info = "ncclRemoteError: peer exited";
  run[1].unfinished(kWorld, kSecond, Status::error).info = "ncclUnhandledCudaError: out of memory";
  const Result result = run.analyse();
  REQUIRE(result.findings.size() == 2);
  CHECK(result.findings[0].ranks == Ranks{1});
  CHECK_THAT(report::summary_of(result.findings[0]), ContainsSubstring("\"out of memory\""));
  CHECK(result.findings[1].ranks.empty());
}

}  // namespace
}  // namespace nccltap::jobs
