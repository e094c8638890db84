// Segments and the size cap.
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <thread>

#include "catch_compat.h"
#include "journal/reader.h"
#include "journal/writer.h"
#include "tests/unit/support/files.h"
#include "tests/unit/support/journals.h"

namespace nccltap::test {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kCap = 32 * 1024;
constexpr std::int64_t kCallsInRound = 20;

class CappedJob {
 public:
  explicit CappedJob(std::uint64_t cap = kCap) : writer_(folder / kStem, cap, identity_block()) {}

  // Now and then it makes a communicator, whose creation ends in the next round.
  void run(int rounds) {
    for (int round = 0; round < rounds; ++round, ++rounds_) {
      if (rounds_ % 8 == 0) {
        setup_ = {.id = next_id_++,
                  .duration = journal::kNone,
                  .op = field(Op::comm_split),
                  .comm = ++communicators};
        script_.add(setup_);
        script_.add(journal::Comm{.index = setup_.comm, .id = setup_.comm, .size = 2});
      } else if (rounds_ % 8 == 1) {
        setup_.duration = 5;
        script_.add(setup_);
      }
      for (std::int64_t call = 0; call < kCallsInRound; ++call, ++calls) {
        script_.add(all_reduce(next_id_));
        script_.add(ended(next_id_++));
      }
      script_.pulse({});
      writer_.append(script_.take_blocks());
    }
  }

  [[nodiscard]] fs::path segment(std::uint64_t number) const {
    return journal::segment_path(folder / kStem, number);
  }

  [[nodiscard]] Contents read(std::uint64_t number = 0) const {
    journal::Reader reader(segment(number));
    return read_rows(reader);
  }

  [[nodiscard]] std::uint64_t size() const {
    std::uint64_t total = 0;
    for (const std::string& name : folder.names()) {
      total += fs::file_size(folder / name);
    }
    return total;
  }

  [[nodiscard]] std::int64_t last_id() const { return next_id_ - 1; }

  TempFolder folder;
  std::int64_t calls = 0;
  std::int64_t communicators = 2;

 private:
  journal::Writer writer_;
  JournalScript script_;
  journal::Setup setup_;
  std::int64_t next_id_ = 0;
  std::int64_t rounds_ = 0;
};

// Makes every write to a file fail, as a full disk does.
class NoRoom {
 public:
  NoRoom() : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    ::getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit none{.rlim_cur = 0, .rlim_max = before_.rlim_max};
    ::setrlimit(RLIMIT_FSIZE, &none);
  }
  NoRoom(const NoRoom&) = delete;
  NoRoom& operator=(const NoRoom&) = delete;
  ~NoRoom() {
    ::setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit before_{};
};

std::int64_t rows_not_ok(const Contents& contents) {
  return std::ranges::count_if(
      contents.rows, [](const auto& item) { return item.second.row.status != Status::ok; });
}

TEST_CASE("the cap keeps the newest calls and all communicators through many rollovers") {
  CappedJob job;
  for (int step = 0; step < 10; ++step) {
    for (int round = 0; round < 106; ++round) {
      job.run(1);
      REQUIRE(job.size() <= kCap);
    }
    const Contents contents = job.read();
    REQUIRE(contents.process.damage.empty());
    REQUIRE(contents.calls() + contents.process.dropped == job.calls);
    REQUIRE(contents.order.back() == job.last_id());
    REQUIRE(std::ssize(contents.process.communicators) == job.communicators);
    REQUIRE(std::ssize(contents.order) - contents.calls() == job.communicators - 2);
    REQUIRE(rows_not_ok(contents) == 0);
  }
  CHECK(job.read().process.dropped > job.calls / 2);
  CHECK(job.size() > kCap * 5 / 8);
  CHECK(job.folder.names().size() <= 9);
}

TEST_CASE("where the facts alone break the cap, the newest calls still stay") {
  CappedJob job(2048);
  job.run(402);
  const Contents contents = job.read();
  CHECK(std::ssize(contents.process.communicators) == job.communicators);
  CHECK(contents.calls() == 2 * kCallsInRound);
}

TEST_CASE("the newest calls are found without reading the older segments again") {
  CappedJob job(1024 * 1024);
  job.run(2000);
  journal::Reader reader(job.segment(0));
  reader.keep_newest(100);
  // A reading that passed through it would now skip too far.
  fs::remove(job.segment(0));
  const Contents contents = read_rows(reader);
  CHECK(contents.calls() == 100);
  CHECK(contents.order.back() == job.last_id());
  CHECK(contents.process.dropped == job.calls - 100);
}

TEST_CASE("any segment stands for the journal") {
  CappedJob job;
  job.run(50);
  CHECK(job.read(2).calls() == job.calls);
  CHECK(journal::first_segment_of(job.segment(2)) == job.segment(0));
  CHECK(journal::first_segment_of("run.3.tap") == "run.3.tap");
}

TEST_CASE("a segment whose number was padded with zeros is still read") {
  CappedJob job;
  job.run(50);
  fs::rename(job.segment(1), job.segment(0).replace_extension(".001.tap"));
  CHECK(job.read(0).calls() == job.calls);
}

TEST_CASE("a segment that someone removed is reported") {
  CappedJob job;
  job.run(66);
  const std::uint64_t removed = GENERATE(0U, 1U, 2U);
  fs::remove(job.segment(removed));
  const Contents contents = job.read(3);
  REQUIRE(contents.process.damage.size() == 1);
  CHECK_THAT(contents.process.damage.front(), ContainsSubstring("is missing"));
  CHECK(contents.process.dropped > 0);
  CHECK(contents.calls() + contents.process.dropped == job.calls);
}

TEST_CASE("calls that the cap takes from under a reader count as dropped") {
  CappedJob job;
  job.run(98);
  const std::int64_t calls_then = job.calls;
  journal::Reader reader(job.segment(0));
  const std::int64_t dropped_then = reader.process().dropped;
  job.run(80);
  const Contents contents = read_rows(reader);
  CHECK(contents.process.dropped > dropped_then);
  CHECK(contents.calls() + contents.process.dropped == calls_then);
}

TEST_CASE("a reader may race the writer") {
  CappedJob job;
  job.run(2);
  std::atomic<bool> is_done = false;
  const std::jthread writer([&] {
    for (int round = 0; round < 1500; ++round) {
      job.run(1);
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
    is_done = true;
  });
  while (!is_done) {
    journal::Reader reader(job.segment(0));
    const std::int64_t issued = reader.call_count() + reader.process().dropped;
    const Contents contents = read_rows(reader);
    REQUIRE(issued % kCallsInRound == 0);
    REQUIRE(contents.calls() + contents.process.dropped == issued);
    // At most the newest communicator is still being made.
    REQUIRE((rows_not_ok(contents) <= 1 || !contents.process.damage.empty()));
  }
}

TEST_CASE("a journal is never overwritten") {
  const CappedJob job;
  CHECK_THROWS_WITH(journal::Writer(job.folder / kStem, kCap, ""),
                    ContainsSubstring("File exists"));
  CHECK(job.read().process.pid == 4711);
}

TEST_CASE("the writer notices that its file was deleted") {
  CappedJob job;
  fs::remove(job.segment(0));
  CHECK_THROWS_WITH(job.run(1), ContainsSubstring("was deleted"));
}

TEST_CASE("writing goes on after the disk was full at a rollover") {
  // So small that each round starts a segment.
  CappedJob job(2048);
  job.run(2);
  bool has_failed = false;
  try {
    const NoRoom no_room;
    job.run(1);
  } catch (const std::system_error&) {
    has_failed = true;
  }
  REQUIRE(has_failed);
  job.run(1);
  const Contents contents = job.read();
  CHECK(contents.order.back() == job.last_id());
  CHECK(contents.calls() + contents.process.dropped == job.calls);
}

}  // namespace
}  // namespace nccltap::test
