// What rows come of a sound journal's records.
#include <algorithm>
#include <cmath>
#include <deque>
#include <filesystem>
#include <map>

#include "catch_compat.h"
#include "journal/reader.h"
#include "model/numbers.h"
#include "model/siphash.h"
#include "tests/unit/support/files.h"
#include "tests/unit/support/journals.h"
#include "tests/unit/support/random_job.h"

namespace nccltap::test {
namespace {

using journal::kNone;
using journal::Stage;
using journal::Watch;

journal::Call member(std::int64_t id, std::int64_t group, std::int64_t leader) {
  journal::Call call = all_reduce(id, Watch::grouped);
  call.group = group + 1;
  call.launch = leader + 1;
  call.stream = leader;
  return call;
}

journal::Launch launch(std::int64_t id, std::int64_t group) {
  return {.time = 9 * kMillisecond, .id = id, .group = group - id, .watch = field(Watch::timed)};
}

journal::Progress reached(std::int64_t id, Stage stage) {
  return {.start = (id + 1) * kMillisecond, .id = id, .stage = field(stage)};
}

journal::Setup setup(std::int64_t id, Op op, journal::Field duration, journal::Field result = 0) {
  return {.id = id,
          .start = id * kMillisecond,
          .duration = duration,
          .op = field(op),
          .comm = 1,
          .result = result,
          .aborts = op == Op::comm_abort || op == Op::comm_revoke ? 1 : 0};
}

Contents read_records(const std::vector<Record>& records, journal::Pulse pulse = {}) {
  JournalScript script;
  for (const Record& record : records) {
    script.add(record);
  }
  script.pulse(pulse);
  return read_journal(script.bytes());
}

void check_shares(const Contents& contents) {
  std::map<std::int64_t, std::vector<const Row*>> launches;
  for (const auto& [id, saved] : contents.rows) {
    REQUIRE(saved.row.gpu_share_ns.has_value() == saved.row.gpu_dur_ns.has_value());
    if (saved.row.gpu_dur_ns) {
      launches[*saved.row.launch].push_back(&saved.row);
    }
  }
  for (const auto& [id, rows] : launches) {
    std::int64_t shares = 0;
    double bytes = 0;
    for (const Row* row : rows) {
      shares += *row->gpu_share_ns;
      bytes += static_cast<double>(*row->bytes);
    }
    REQUIRE(shares == rows.front()->gpu_dur_ns);
    const double due =
        static_cast<double>(shares) * static_cast<double>(*rows.back()->bytes) / bytes;
    REQUIRE(std::abs(due - static_cast<double>(*rows.back()->gpu_share_ns)) < 1.01);
  }
}

// A call that never ends, and many that do.
std::string journal_with_hang(std::int64_t later_calls) {
  JournalScript script;
  script.add(all_reduce(0));
  for (std::int64_t id = 1; id <= later_calls; ++id) {
    script.add(all_reduce(id));
    script.add(ended(id));
  }
  return script.bytes();
}

TEST_CASE("random jobs come back as they happened") {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    const RandomJob job = make_random_job(seed, 80, seed % 2 == 0 ? Ending::clean : Ending::killed);
    const Contents contents = read_journal(job.journal);
    REQUIRE(contents.order.size() == job.rows.size());
    for (const auto& [id, expected] : job.rows) {
      REQUIRE(contents.rows.at(id).describe() == expected.describe());
    }
    check_shares(contents);
    CHECK(contents.process.dropped == 0);
    CHECK(contents.process.damage.empty());
  }
}

TEST_CASE("the process is described by its facts and its last pulse") {
  const Contents contents = read_records(
      {journal::Note{.device = kNone, .text = "NCCL_ALGO=a=b"},
       journal::Note{.device = 1, .text = "gpu=X"}},
      {.time = 5 * kSecond, .timer_silence = kSecond, .calls_dropped = 7, .exited = 1});
  const Process& process = contents.process;
  CHECK(process.host == "node");
  CHECK(process.pid == 4711);
  CHECK(process.rank == 1);
  CHECK(process.world_size == 8);
  CHECK(process.heartbeat_ns == kStartNs + (5 * kSecond));
  CHECK(process.timer_heartbeat_ns == kStartNs + (4 * kSecond));
  CHECK(process.dropped == 7);
  CHECK(process.exited);
  CHECK(process.find_fact("NCCL_ALGO") == "a=b");
  CHECK(process.facts.at(1).device == 1);
  CHECK(process.communicators.size() == 2);
}

TEST_CASE("a value that the first release recorded is hidden unless it is harmless") {
  const auto digest_of = [](std::string_view definition) {
    const Process process =
        read_records({journal::Note{.device = kNone, .text = definition}}, {}).process;
    CHECK(process.find_fact("NCCL_APIKEY") == "(hidden)");
    return std::string(process.find_fact("hidden_digest").value_or(""));
  };
  CHECK(digest_of("NCCL_APIKEY=hunter2").ends_with(" NCCL_APIKEY"));
  CHECK(digest_of("NCCL_APIKEY=hunter2") == digest_of("NCCL_APIKEY=hunter2"));
  CHECK(digest_of("NCCL_APIKEY=hunter2") != digest_of("NCCL_APIKEY=hunter3"));
  CHECK(digest_of("NCCL_APIKEY=(hidden)").empty());
}

TEST_CASE("the digests' hash gives the example in SipHash's paper") {
  using namespace std::string_view_literals;
  CHECK(siphash({0x0706050403020100, 0x0f0e0d0c0b0a0908},
                "\x00\x01\x02\x03\x04\x05\x06\x07\x08\x09\x0a\x0b\x0c\x0d\x0e"sv) ==
        0xa129ca6149be45e5);
}

TEST_CASE("each way to end has its status") {
  const std::vector<Record> records{all_reduce(0, Watch::calling),
                                    all_reduce(1),
                                    all_reduce(2),
                                    reached(2, Stage::running),
                                    all_reduce(3),
                                    reached(3, Stage::ending),
                                    all_reduce(4),
                                    reached(4, Stage::lost),
                                    all_reduce(5),
                                    reached(5, Stage::abandoned),
                                    all_reduce(6, Watch::captured),
                                    all_reduce(7, Watch::rejected),
                                    all_reduce(8, Watch::deferred),
                                    member(9, 9, 9)};
  const auto statuses = [&](journal::Pulse pulse) {
    const Contents contents = read_records(records, pulse);
    std::string words;
    for (const std::int64_t id : contents.order) {
      words.append(contents.status(id)).append(" ");
    }
    return words;
  };
  CHECK(statuses({}) == "calling queued running ok unknown issued captured error calling calling ");
  CHECK(statuses({.timer_stalled = 1}) ==
        "calling unknown unknown ok unknown issued captured error calling calling ");
  CHECK(statuses({.exited = 1}) ==
        "calling queued running ok unknown issued captured error issued calling ");
}

TEST_CASE("set-up calls are rows in their places") {
  journal::Setup failed = setup(2, Op::comm_split, 10, 5);
  failed.text = "no colour";
  const Contents contents = read_records(
      {setup(0, Op::comm_init_rank, kNone), setup(0, Op::comm_init_rank, 700), all_reduce(1),
       failed, setup(3, Op::comm_finalize, kNone), setup(4, Op::comm_finalize, kNone, 7)},
      {.exited = 1});
  CHECK(contents.order == std::vector<std::int64_t>{0, 1, 2, 3, 4});
  CHECK(contents[0].host_dur_ns == 700);
  CHECK(contents.status(0) == "ok");
  CHECK(contents.rows.at(2).info == "ncclInvalidUsage: no colour");
  CHECK(contents.status(3) == "calling");
  CHECK(contents.status(4) == "issued");
}

TEST_CASE("an abort ends what was unfinished, and nothing else") {
  journal::Progress released = ended(2);
  released.duration = 20 * kMillisecond;
  journal::Call elsewhere = all_reduce(3);
  elsewhere.comm = 2;
  const Contents contents =
      read_records({setup(0, Op::comm_init_rank, kNone), all_reduce(1), ended(1), all_reduce(2),
                    released, elsewhere, setup(10, Op::comm_abort, 50)});
  CHECK(contents.status(0) == "aborted");
  CHECK(contents.status(1) == "ok");
  CHECK(contents.status(2) == "aborted");
  CHECK(contents[2].gpu_start_ns == kStartNs + 2'100'000);
  CHECK_FALSE(contents[2].gpu_dur_ns);
  CHECK(contents.status(3) == "queued");
}

TEST_CASE("a revocation that NCCL refused aborts nothing") {
  CHECK(read_records({all_reduce(0), setup(5, Op::comm_revoke, 10, 4)}).status(0) == "queued");
}

TEST_CASE("no work outlasts its destroyed communicator") {
  CHECK(read_records({all_reduce(0), setup(5, Op::comm_destroy, 10)}).status(0) == "issued");
  CHECK(read_records({all_reduce(0), setup(5, Op::comm_destroy, kNone)}).status(0) == "queued");
}

TEST_CASE("a communicator on two streams runs from the later start to the later end") {
  journal::Progress first = ended(0);
  first.start = 10 * kMillisecond;
  first.duration = 5 * kMillisecond;
  journal::Progress second = ended(1);
  second.start = 14 * kMillisecond;
  second.duration = kMillisecond + 10;
  const Contents contents =
      read_records({member(0, 0, 0), member(1, 0, 1), launch(0, 0), launch(1, 0), first, second});
  CHECK(contents[0].gpu_start_ns == kStartNs + (14 * kMillisecond));
  CHECK(contents[0].gpu_dur_ns == kMillisecond + 10);
  CHECK(contents[1].launch == 0);
  CHECK(contents[1].gpu_share_ns == 500'005);
  CHECK(*contents[1].algbw_gbs == Approx(8000.0 / 1'000'010));
}

TEST_CASE("an empty collective does not tie its stream to the launch") {
  journal::Call empty = member(1, 0, 1);
  empty.count = 0;
  journal::Progress early = ended(0);
  early.start = 10 * kMillisecond;
  journal::Progress late = ended(1);
  late.start = kSecond;
  const Contents contents =
      read_records({member(0, 0, 0), empty, launch(0, 0), launch(1, 0), early, late});
  CHECK(contents[0].gpu_start_ns == kStartNs + early.start);
  CHECK(contents[0].gpu_dur_ns == early.duration);
  CHECK(contents[0].launch_ops == 1);
  CHECK(contents[1].gpu_start_ns == kStartNs + kSecond);
}

TEST_CASE("communicators on one stream share a measurement") {
  journal::Call other = member(1, 0, 0);
  other.comm = 2;
  const Contents contents = read_records({member(0, 0, 0), other, launch(0, 0), ended(0)});
  CHECK(contents[1].launch_ops == 2);
  CHECK(contents[1].gpu_share_ns == 100 * kMicrosecond);
  CHECK_FALSE(contents[1].busbw_gbs);
}

TEST_CASE("the plugin gives each member its own time, however late it reports") {
  const Watch watch = GENERATE(Watch::timed, Watch::unwatched);
  std::vector<Record> records;
  for (const std::int64_t id : {0, 1}) {
    journal::Call call = member(id, 0, 0);
    call.plugin = field(Stage::ended_timed) + 1;
    records.emplace_back(call);
  }
  records.emplace_back(journal::Launch{.watch = field(watch)});
  records.emplace_back(ended(0));
  const journal::Field stage = field(Stage::ended_timed);
  records.emplace_back(journal::Kernel{.start = kSecond, .duration = 40, .stage = stage, .id = 0});
  records.emplace_back(
      journal::Kernel{.start = kSecond, .duration = kNone, .stage = stage, .id = 1});
  const Contents contents = read_records(records);
  CHECK(contents[0].timing == Timing::kernel);
  CHECK(contents[0].launch_ops == 1);
  CHECK(contents[0].gpu_share_ns == 40);
  CHECK(contents[0].algbw_gbs == 100.0);
  CHECK(contents.status(1) == "ok");
  CHECK_FALSE(contents[1].gpu_share_ns);
  CHECK_FALSE(contents[1].algbw_gbs);
}

TEST_CASE("rows come in the order of their ids, though launches end in another") {
  const Contents contents =
      read_records({all_reduce(0), all_reduce(2), all_reduce(1), ended(2), ended(1), ended(0)});
  CHECK(contents.order == std::vector<std::int64_t>{0, 1, 2});
}

TEST_CASE("later rows overtake a hung call rather than wait in memory") {
  const Contents contents = read_journal(journal_with_hang(17'000));
  CHECK(contents.order.size() == 17'001);
  CHECK(contents.order.front() == 1);
  CHECK(contents.status(0) == "queued");
}

TEST_CASE("readers side by side let fewer rows wait") {
  const TempFolder folder;
  write_file(folder / "hang.tap", journal_with_hang(4000));
  write_file(folder / "short.tap", journal_with_hang(1));
  journal::Reader hung(folder / "hang.tap");
  CHECK(hung.next()->id == 0);

  std::deque<journal::Reader> others;
  while (others.size() < 512) {
    others.emplace_back(folder / "short.tap");
  }
  hung.rewind();
  CHECK(hung.next()->id == 1);
}

TEST_CASE("on a second reading, calls behind a hung GPU do not wait for the file's end") {
  constexpr int kCalls = 10'000;
  const bool is_grouped = GENERATE(false, true);
  JournalScript script;
  script.add(all_reduce(0));
  script.add(ended(0));
  for (int id = 1; id < kCalls; ++id) {
    journal::Call call = all_reduce(id, is_grouped ? Watch::grouped : Watch::timed);
    call.group = call.launch = is_grouped ? id + 1 : 0;
    script.add(call);
    if (is_grouped) {
      script.add(journal::Launch{.id = id, .watch = field(Watch::timed)});
    }
  }
  const TempFolder folder;
  write_file(folder / "hang.tap", script.bytes());
  journal::Reader reader(folder / "hang.tap");
  REQUIRE(read_rows(reader).status(1) == "queued");

  // A call that was still waiting at this loss would be `issued`.
  std::filesystem::resize_file(folder / "hang.tap", script.bytes().size() / 2);
  reader.rewind();
  const Contents again = read_rows(reader);
  CHECK(again.calls() < kCalls);
  CHECK(again.status(1) == "queued");
}

TEST_CASE("keep_newest gives the set-up rows and exactly the newest calls") {
  JournalScript script;
  script.add(setup(0, Op::comm_init_rank, 10));
  for (std::int64_t id = 1; id <= 3000; ++id) {
    script.add(all_reduce(id));
    script.add(ended(id));
  }
  const TempFolder folder;
  write_file(folder / "a.tap", script.bytes());
  journal::Reader reader(folder / "a.tap");
  for (const std::int64_t wanted : {2000, 1, 0, 3000, 5000}) {
    CAPTURE(wanted);
    reader.keep_newest(wanted);
    const std::int64_t kept = std::min<std::int64_t>(wanted, 3000);
    CHECK(reader.call_count() == kept);
    CHECK(reader.process().dropped == 3000 - kept);
    const Contents contents = read_rows(reader);
    REQUIRE(std::ssize(contents.order) == kept + 1);
    CHECK(contents.order.back() == (kept == 0 ? 0 : 3000));
    CHECK(contents.status(contents.order.back()) == "ok");
    CHECK(contents.process.dropped == 3000 - kept);
  }
}

}  // namespace
}  // namespace nccltap::test
