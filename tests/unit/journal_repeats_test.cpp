// A journal's rows are the same whether or not some are read as Repeats.
#include <string>
#include <string_view>

#include "catch_compat.h"
#include "journal/reader.h"
#include "model/numbers.h"
#include "tests/unit/support/files.h"
#include "tests/unit/support/journals.h"
#include "tests/unit/support/random_job.h"
#include "tests/unit/support/row_views.h"

namespace nccltap::test {
namespace {

// Gives how many were Repeats.
std::int64_t read_both_ways(std::string_view bytes) {
  const TempFolder folder;
  write_file(folder / "a.tap", bytes);
  journal::Reader reader(folder / "a.tap");
  const Contents in_full = read_rows(reader);
  ThroughRepeats repeats(reader);
  repeats.rewind();
  const Contents in_short = read_rows(repeats);

  REQUIRE(in_short.order == in_full.order);
  for (const auto& [id, saved] : in_full.rows) {
    REQUIRE(in_short.rows.at(id).describe() == saved.describe());
    REQUIRE(in_short[id].busbw_gbs == saved.row.busbw_gbs);
  }
  return repeats.repeats_read();
}

journal::Progress at_stage(std::int64_t id, journal::Stage stage) {
  journal::Progress progress = ended(id);
  progress.stage = field(stage);
  return progress;
}

// The first row is always given in full.
JournalScript script_after_one_call() {
  JournalScript script;
  script.add(all_reduce(0));
  script.add(ended(0));
  return script;
}

TEST_CASE("random jobs read the same through Repeats, whole or damaged") {
  std::int64_t repeats = 0;
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    CAPTURE(seed);
    std::string bytes =
        make_random_job(seed, 150, seed % 2 == 0 ? Ending::clean : Ending::killed).journal;
    repeats += read_both_ways(bytes);
    bytes[bytes.size() / 2] ^= 1;
    repeats += read_both_ways(bytes);
  }
  CHECK(repeats > 0);
}

TEST_CASE(
    "calls are Repeats though their ends come blocks later, and after they were seen running") {
  constexpr int kCalls = 200;
  constexpr int kInFlight = 30;
  JournalScript script = script_after_one_call();
  for (int id = 1; id <= kCalls + kInFlight; ++id) {
    if (id <= kCalls) {
      script.add(all_reduce(id));
    }
    if (id > kInFlight) {
      script.add(at_stage(id - kInFlight, journal::Stage::running_timed));
      script.end_round();
      script.add(ended(id - kInFlight));
    }
  }
  CHECK(read_both_ways(script.bytes()) == kCalls);
}

TEST_CASE("a call that does not end plainly is no Repeat") {
  JournalScript script = script_after_one_call();
  script.add(all_reduce(1));
  SECTION("still running") {
    script.add(at_stage(1, journal::Stage::running_timed));
  }
  SECTION("open at a gap") {
    script.add(journal::Gap{});
  }
  SECTION("too short for polling") {
    journal::Progress progress = ended(1);
    progress.duration = journal::kNone;
    script.add(progress);
  }
  SECTION("aborted") {
    script.add(ended(1));
    script.add(journal::Setup{.id = 2,
                              .start = kMillisecond + (150 * kMicrosecond),
                              .op = field(Op::comm_abort),
                              .comm = 1,
                              .aborts = 1});
  }
  CHECK(read_both_ways(script.bytes()) == 0);
}

TEST_CASE("only the first 128 kinds of call are Repeats") {
  JournalScript script = script_after_one_call();
  for (int id = 1; id <= 600; ++id) {
    journal::Call call = all_reduce(id);
    call.count = id % 300;
    script.add(call);
    script.add(ended(id));
  }
  // The script's first call has taken one place.
  CHECK(read_both_ways(script.bytes()) == 2 * 127);
}

TEST_CASE("Repeats overtake a call that stays open") {
  constexpr int kCalls = 20'000;
  JournalScript script = script_after_one_call();
  script.add(all_reduce(1));
  for (int id = 2; id < kCalls; ++id) {
    script.add(all_reduce(id));
    script.add(ended(id));
  }
  CHECK(read_both_ways(script.bytes()) > kCalls - 10);
}

}  // namespace
}  // namespace nccltap::test
