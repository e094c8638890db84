// Reading a journal in parts.
#include <cstdint>
#include <string>
#include <vector>

#include "catch_compat.h"
#include "journal/read_buffer.h"
#include "journal/reader.h"
#include "tests/unit/support/files.h"
#include "tests/unit/support/journals.h"
#include "tests/unit/support/random_job.h"

namespace nccltap::test {
namespace {

using journal::ReadBuffer;

constexpr std::uint64_t kLongFile = std::uint64_t{1} << 40;

std::vector<ReadBuffer> take_all_large_buffers() {
  std::vector<ReadBuffer> buffers(ReadBuffer::kMostLarge);
  for (ReadBuffer& buffer : buffers) {
    REQUIRE(buffer.room_for(kLongFile).size() == ReadBuffer::kLarge);
  }
  return buffers;
}

TEST_CASE("only a few read buffers are large at a time") {
  std::vector<ReadBuffer> others = take_all_large_buffers();
  CHECK(ReadBuffer().room_for(kLongFile).size() == ReadBuffer::kSmall);
  others.front().release();
  CHECK(ReadBuffer().room_for(kLongFile).size() == ReadBuffer::kLarge);
}

TEST_CASE("a read buffer grows for a longer segment, and gives no more than is asked") {
  ReadBuffer buffer;
  CHECK(buffer.room_for(100).size() == 100);
  CHECK(buffer.room_for(kLongFile).size() == ReadBuffer::kLarge);
  CHECK(buffer.room_for(100).size() == 100);
}

TEST_CASE("a journal reads the same in small parts as in large ones") {
  const TempFolder folder;
  const std::string bytes = make_random_job(3, 6000, Ending::clean).journal;
  REQUIRE(bytes.size() > 2 * ReadBuffer::kLarge);
  write_file(folder / "a.tap", bytes);
  const auto read = [&] {
    journal::Reader reader(folder / "a.tap");
    REQUIRE(reader.process().damage.empty());
    std::vector<std::string> rows;
    for (const auto& [id, saved] : read_rows(reader).rows) {
      rows.push_back(saved.describe());
    }
    return rows;
  };

  const std::vector<std::string> in_large_parts = read();
  const std::vector<ReadBuffer> others = take_all_large_buffers();
  CHECK(in_large_parts.size() > 6000);
  CHECK(read() == in_large_parts);
}

}  // namespace
}  // namespace nccltap::test
