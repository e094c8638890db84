// Journals that are cut, damaged, or made to do harm.
#include <algorithm>
#include <cstring>

#include "catch_compat.h"
#include "journal/reader.h"
#include "model/numbers.h"
#include "tests/unit/support/files.h"
#include "tests/unit/support/journals.h"
#include "tests/unit/support/random_job.h"

namespace nccltap::test {
namespace {

using journal::BlockKind;
using journal::kNone;
using journal::Watch;

constexpr std::int64_t kStall = 30 * kSecond;

bool looks_hung(const Contents& contents, const Row& row) {
  const bool is_old = *contents.process.heartbeat_ns - *row.host_start_ns > kStall;
  return row.status == Status::aborted || (is_unfinished(row.status) && is_old);
}

bool any_looks_hung(const Contents& contents) {
  return std::ranges::any_of(
      contents.rows, [&](const auto& item) { return looks_hung(contents, item.second.row); });
}

// Rows and dropped calls, and the members of simulated groups, which are neither.
std::int64_t calls_accounted_for(std::string_view bytes) {
  static const TempFolder folder;
  write_file(folder / "a.tap", bytes);
  const journal::Reader reader(folder / "a.tap");
  return reader.call_count() + reader.process().dropped;
}

std::string flipped(std::string bytes, std::size_t offset, unsigned bits = 0xff) {
  bytes[offset] = static_cast<char>(static_cast<unsigned char>(bytes[offset]) ^ bits);
  return bytes;
}

std::string zeroed(std::string bytes, const BlockPlace& block) {
  std::memset(&bytes[block.start], 0, block.end - block.start);
  return bytes;
}

BlockPlace last_block(std::string_view bytes, BlockKind kind) {
  const std::vector<BlockPlace> blocks = blocks_of(bytes);
  return *std::ranges::find(blocks.rbegin(), blocks.rend(), kind, &BlockPlace::kind);
}

void check_survives(const RandomJob& job, std::string_view damaged) {
  const Contents contents = read_journal(damaged);
  REQUIRE(contents.process.damage.size() == 1);
  REQUIRE(contents.process.rank == 1);
  REQUIRE(contents.process.communicators.size() == 2);
  REQUIRE(calls_accounted_for(damaged) == job.calls);
  REQUIRE_FALSE(any_looks_hung(contents));
}

TEST_CASE("a journal cut at any byte is the record of an earlier moment") {
  const RandomJob job = make_random_job(1, 12, Ending::clean);
  const std::vector<BlockPlace> blocks = blocks_of(job.journal);
  std::size_t whole_blocks = 0;
  Contents before;
  for (std::size_t length = 0; length <= job.journal.size(); ++length) {
    CAPTURE(length);
    const std::string_view cut = std::string_view(job.journal).substr(0, length);
    if (length < blocks.front().end) {
      REQUIRE_THROWS_AS(read_journal(cut), InputError);
      continue;
    }
    const Contents contents = read_journal(cut);
    const bool is_between_blocks = length == blocks[whole_blocks].end;
    REQUIRE(contents.process.damage.empty() == is_between_blocks);
    REQUIRE(contents.process.dropped == 0);
    REQUIRE_FALSE(any_looks_hung(contents));
    if (is_between_blocks) {
      ++whole_blocks;
      before = contents;
    }
    REQUIRE(contents.order == before.order);
  }
  CHECK(before.rows.size() == job.rows.size());
}

TEST_CASE("any one damaged byte is reported, counted, and makes no hang") {
  const RandomJob job = make_random_job(2, 12, Ending::clean);
  for (std::size_t offset = 0; offset < job.journal.size(); ++offset) {
    CAPTURE(offset);
    const std::string damaged = flipped(job.journal, offset, 1U << (offset % 8));
    REQUIRE(journal::has_signature(damaged));
    check_survives(job, damaged);
  }
}

TEST_CASE("so is any lost block, and the calls beyond it are whole") {
  for (std::uint64_t seed = 0; seed < 6; ++seed) {
    const RandomJob job = make_random_job(seed, 40, Ending::clean);
    const Contents sound = read_journal(job.journal);
    for (const BlockPlace& block : blocks_of(job.journal)) {
      CAPTURE(seed, block.start);
      const std::string damaged = zeroed(job.journal, block);
      check_survives(job, damaged);
      if (block.kind != BlockKind::calls) {
        REQUIRE(read_journal(damaged).calls() == sound.calls());
      }
    }
  }
}

TEST_CASE("rows on both sides of the damage are as they were") {
  JournalScript script;
  for (std::int64_t id = 0; id < 9; ++id) {
    script.add(all_reduce(id));
    script.add(ended(id));
    if (id % 3 == 2) {
      script.end_round();
    }
  }
  const Contents sound = read_journal(script.bytes());
  std::vector<BlockPlace> blocks = blocks_of(script.bytes());
  std::erase_if(blocks, [](const BlockPlace& block) { return block.kind != BlockKind::calls; });
  const Contents contents = read_journal(zeroed(script.bytes(), blocks.at(1)));
  CHECK(contents.order == std::vector<std::int64_t>{0, 1, 2, 6, 7, 8});
  for (const auto& [id, row] : contents.rows) {
    CHECK(row.describe() == sound.rows.at(id).describe());
  }
  CHECK(contents.process.dropped == 3);
  CHECK_THAT(contents.process.damage.at(0),
             ContainsSubstring("damaged bytes at offset " + std::to_string(blocks[1].start)));
}

TEST_CASE("a damaged pulse does not hide a real hang") {
  JournalScript script;
  script.add(journal::Setup{.id = 0, .duration = kNone, .op = field(Op::comm_split), .comm = 2});
  script.add(all_reduce(1));
  for (const std::int64_t second : {1, 40, 41}) {
    script.pulse({.time = second * kSecond});
  }
  for (const BlockPlace& block : blocks_of(script.bytes())) {
    if (block.kind == BlockKind::pulse) {
      const Contents contents = read_journal(flipped(script.bytes(), block.end - 1));
      CHECK(contents.status(0) == "calling");
      CHECK(contents.status(1) == "queued");
    }
  }
}

TEST_CASE("a call that ended in a damaged block is not left open") {
  JournalScript script;
  script.add(all_reduce(0));
  script.pulse({.time = 60 * kSecond});
  script.add(ended(0));
  const BlockPlace block = last_block(script.bytes(), BlockKind::calls);
  const std::string bytes = script.bytes().substr(0, block.end);
  SECTION("where that block is the last") {
    CHECK(read_journal(flipped(bytes, block.end - 1)).status(0) == "issued");
  }
  SECTION("where the damage makes it look like a pulse") {
    CHECK(read_journal(flipped(bytes, block.start + 1, 2)).status(0) == "issued");
  }
}

TEST_CASE("without the last pulse, calls that nobody asked about are not stuck") {
  JournalScript script;
  script.add(all_reduce(0, Watch::deferred));
  script.add(
      journal::Setup{.id = 1, .duration = kNone, .op = field(Op::comm_finalize), .result = 7});
  script.pulse({.time = 60 * kSecond});
  script.pulse({.time = 61 * kSecond, .exited = 1});
  const std::string& bytes = script.bytes();
  CHECK_FALSE(any_looks_hung(read_journal(bytes.substr(0, bytes.size() - 1))));
  CHECK_FALSE(any_looks_hung(read_journal(flipped(bytes, bytes.size() - 1))));
}

TEST_CASE("a Gap record speaks only of the calls before it") {
  JournalScript script;
  script.add(all_reduce(0));
  script.add(journal::Gap{});
  script.add(all_reduce(1));
  const Contents contents = read_journal(script.bytes());
  CHECK(contents.status(0) == "issued");
  CHECK(contents.status(1) == "queued");
}

TEST_CASE("a group that may have lost members has no bandwidth") {
  JournalScript script;
  journal::Call call = all_reduce(0, Watch::grouped);
  call.group = call.launch = 1;
  script.add(call);
  script.end_round();
  call.id = 1;
  script.add(call);
  const BlockPlace lost = last_block(script.bytes(), BlockKind::calls);
  script.add(journal::Launch{.watch = field(Watch::timed)});
  script.add(ended(0));
  const Contents contents = read_journal(zeroed(script.bytes(), lost));
  CHECK(contents[0].gpu_share_ns == 200 * kMicrosecond);
  CHECK_FALSE(contents[0].algbw_gbs);
}

TEST_CASE("a file that is missing or empty is refused with the cause") {
  const TempFolder folder;
  CHECK_THROWS_WITH(journal::Reader(folder / "a.tap"), ContainsSubstring("No such file"));
  CHECK_THROWS_WITH(read_journal(""), ContainsSubstring("ends inside its header"));
}

TEST_CASE("a call cannot be made to join a group twice") {
  JournalScript script;
  const journal::Field grouped = field(Watch::grouped);
  script.add(journal::Call{.id = 0, .group = 1, .launch = 1, .watch = grouped});
  script.add(journal::Launch{.id = 0, .group = 5, .watch = field(Watch::calling)});
  script.add(journal::Return{.id = 0, .watch = grouped, .group = 9, .launch = 1});
  script.add(journal::Launch{.id = 0, .watch = field(Watch::unwatched)});
  CHECK(read_journal(script.bytes()).order.size() == 1);
}

// With work in proportion to the open calls for each record, this takes minutes.
TEST_CASE("a huge group with many streams, gaps and failures is read in linear time") {
  constexpr std::int64_t kStreams = 20'000;
  JournalScript script;
  for (std::int64_t id = 0; id < kStreams; ++id) {
    script.add(
        journal::Call{.id = id, .group = 1, .launch = id + 1, .watch = field(Watch::grouped)});
  }
  for (std::int64_t id = 0; id < kStreams; ++id) {
    script.add(journal::Gap{});
    script.add(journal::Failure{.id = id, .text = "why"});
    script.add(
        journal::Launch{.id = id, .group = -id, .watch = field(Watch::rejected), .result = 5});
  }
  const Contents contents = read_journal(script.bytes());
  CHECK(contents.calls() == kStreams);
  CHECK(contents.rows.at(kStreams - 1).info == "ncclInvalidUsage: why");
}

}  // namespace
}  // namespace nccltap::test
