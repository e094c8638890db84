// What comes of the records of Python's samples and stalls.
#include <cstdint>
#include <string>
#include <vector>

#include "catch_compat.h"
#include "journal/reader.h"
#include "journal/writer.h"
#include "model/numbers.h"
#include "tests/unit/support/files.h"
#include "tests/unit/support/journals.h"

namespace nccltap::test {
namespace {

template <typename... Records>
std::string block_of(journal::BlockKind kind, const Records&... records) {
  std::string bytes;
  journal::BlockBuilder builder(kind, bytes);
  (builder.add(records), ...);
  builder.seal();
  return bytes;
}

// The training thread is at that line of `load`, and another at line `other` of it.
std::string snapshot(std::int64_t second, std::int64_t since, int line, int other = 99) {
  return block_of(
      journal::BlockKind::stall,
      journal::Snapshot{.time = second * kSecond, .since = since * kSecond},
      journal::Function{.index = 1, .text = "load /my job/data.py"},
      journal::FrameNode{.function = 1, .line = line, .index = 1}, journal::Sample{.node = 1},
      journal::FrameNode{.function = 1, .line = other, .index = 2}, journal::Sample{.node = 2});
}

std::string went_on(std::int64_t second) {
  return block_of(journal::BlockKind::stall,
                  journal::Snapshot{.time = second * kSecond, .since = journal::kNone});
}

// "FROM-UNTIL: LINE LINE" of each, for a record that ends at 100 s.
std::vector<std::string> stalls_in(const std::string& blocks) {
  const std::string end =
      block_of(journal::BlockKind::pulse, journal::Pulse{.time = 100 * kSecond});
  const Process process = read_journal(JournalScript().bytes() + blocks + end).process;
  std::vector<std::string> texts;
  for (const Stall& stall : stalls_of(process)) {
    std::string& text =
        texts.emplace_back(std::to_string((stall.from_ns - kStartNs) / kSecond) + '-' +
                           std::to_string((stall.until_ns - kStartNs) / kSecond) + ':');
    for (const std::int64_t stack : stall.stacks) {
      const Site site = python_frames_of(stacks_of(process), stack).at(0);
      CHECK(site.path == "/my job/data.py");
      text += ' ' + std::to_string(site.line);
    }
  }
  return texts;
}

using Texts = std::vector<std::string>;

TEST_CASE("only the last stall counts, and it ends when the job goes on") {
  CHECK(stalls_in(snapshot(2, 1, 10) + went_on(80) + snapshot(91, 90, 20)) ==
        Texts{"91-100: 20 99"});
  CHECK(stalls_in(snapshot(2, 1, 10) + went_on(80)) == Texts{"2-80: 10 99"});
}

TEST_CASE("where the training thread stood longest is kept beside where it stood last") {
  CHECK(stalls_in(snapshot(2, 1, 10) + snapshot(5, 1, 20) + snapshot(95, 1, 30)) ==
        Texts{"5-95: 20 99", "95-100: 30 99"});
  CHECK(stalls_in(snapshot(2, 1, 10) + snapshot(5, 1, 20)) == Texts{"5-100: 20 99"});
}

TEST_CASE("another thread that moves does not end the training thread's stay") {
  CHECK(stalls_in(snapshot(2, 1, 10, 50) + snapshot(99, 1, 10, 51)) == Texts{"2-100: 10 51"});
}

TEST_CASE("a damaged block of samples or of a stall does not hide a hang") {
  JournalScript script;
  script.add(all_reduce(0));
  for (std::string block :
       {snapshot(2, 1, 10), block_of(journal::BlockKind::samples, journal::Sample{.node = 7})}) {
    block.back() ^= 1;
    const Contents read = read_journal(script.bytes() + block + went_on(3));
    CHECK(read.process.damage.size() == 1);
    CHECK(read.status(0) == "queued");
  }
}

TEST_CASE("samples keep their frames when the size cap removes the oldest") {
  const TempFolder folder;
  journal::Writer writer(folder / kStem, 8000, identity_block());
  writer.append(block_of(journal::BlockKind::facts, journal::Function{.index = 1, .text = "f a.py"},
                         journal::FrameNode{.function = 1, .line = 3, .index = 1},
                         journal::FrameNode{.parent = 1, .function = 1, .line = 7, .index = 2}));
  for (int time_ms = 0; time_ms < 2000; ++time_ms) {
    writer.append(block_of(journal::BlockKind::samples,
                           journal::Sample{.time_ms = time_ms, .node = 2, .waits = 1}));
  }
  const HostSamples read = journal::Reader(folder / (std::string(kStem) + ".tap")).samples();
  REQUIRE(read.samples.size() < 1000);
  CHECK(read.samples.back().time_ns == kStartNs + (1999 * kMillisecond));
  CHECK(read.samples.back().waits_for_gpu);
  const std::vector<Frame> frames = read.frames_at(read.samples.back().node);
  REQUIRE(frames.size() == 2);
  CHECK((frames[0].address == 7 && frames[1].address == 3));
  CHECK(read.functions.at(frames[0].file).path == "a.py");
}

}  // namespace
}  // namespace nccltap::test
