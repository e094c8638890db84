#include "analysis/transcript.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "catch_compat.h"
#include "journal/reader.h"
#include "model/numbers.h"
#include "tests/unit/support/files.h"
#include "tests/unit/support/journals.h"
#include "tests/unit/support/random_job.h"
#include "tests/unit/support/row_views.h"

namespace nccltap::analysis {
namespace {

using journal::Field;

constexpr std::size_t kPlentyOfWords = 1 << 16;

std::filesystem::path written(const std::filesystem::path& file, std::string_view bytes) {
  test::write_file(file, bytes);
  return file;
}

struct Transcription {
  explicit Transcription(std::string_view bytes) : reader(written(folder / "a.tap", bytes)) {}

  std::span<const TranscriptWord> write(std::span<TranscriptWord> room) {
    texts.clear();
    TranscriptWriter writer(room, texts);
    reader.rewind();
    while (true) {
      if (const auto repeats = reader.repeats()->next_repeats(); !repeats.empty()) {
        writer.add(repeats, *reader.repeats());
      } else if (const Row* row = reader.next()) {
        writer.add(*row);
      } else {
        return writer.finish();
      }
    }
  }

  void check_same_rows(RowSource& copy) {
    reader.rewind();
    copy.rewind();
    const test::Contents expected = test::read_rows(reader);
    const test::Contents found = test::read_rows(copy);
    REQUIRE(found.order == expected.order);
    for (const auto& [id, saved] : expected.rows) {
      REQUIRE(found.rows.at(id).describe() == saved.describe());
      REQUIRE(found[id].step == saved.row.step);
      REQUIRE(found[id].gpu_share_ns == saved.row.gpu_share_ns);
      REQUIRE(found[id].busbw_gbs == saved.row.busbw_gbs);
    }
  }

  // Gives how many rows come back as Repeats.
  std::int64_t check_round_trip() {
    std::vector<TranscriptWord> room(kPlentyOfWords);
    const std::span<const TranscriptWord> words = write(room);
    REQUIRE_FALSE(words.empty());
    TranscriptReader in_full(reader, words);
    check_same_rows(in_full);
    test::ThroughRepeats in_short(in_full);
    check_same_rows(in_short);
    return in_short.repeats_read();
  }

  test::TempFolder folder;
  journal::Reader reader;
  TranscriptTexts texts;
};

// Ten calls, of which the first two come in full. `change` may alter the later five.
template <typename Change>
std::int64_t repeats_kept_of_ten(const Change& change) {
  test::JournalScript script;
  for (Field id = 0; id < 10; ++id) {
    journal::Call call = test::all_reduce(id);
    journal::Progress end = test::ended(id);
    if (id >= 5) {
      change(call, end);
    }
    script.add(call);
    script.add(end);
  }
  return Transcription(script.bytes()).check_round_trip();
}

TEST_CASE("a transcript gives back every kind of row") {
  const std::uint64_t seed = GENERATE(range(0U, 8U));
  const auto ending = seed % 2 == 0 ? test::Ending::clean : test::Ending::killed;
  Transcription(test::make_random_job(seed, 200, ending).journal).check_round_trip();
}

TEST_CASE("a Repeat that does not fit in three words comes back in full") {
  using journal::Call;
  using journal::Progress;
  constexpr Field kTooLarge = Field{1} << 32;
  constexpr Field kTooUncertain = Field{1} << 24;
  CHECK(repeats_kept_of_ten([](Call&, Progress&) {}) == 8);
  CHECK(repeats_kept_of_ten([](Call&, Progress& end) { end.duration = kTooLarge - 1; }) == 8);
  CHECK(repeats_kept_of_ten([](Call&, Progress& end) { end.duration = kTooLarge; }) == 3);
  CHECK(repeats_kept_of_ten([](Call&, Progress& end) { end.start += kTooLarge; }) == 3);
  CHECK(repeats_kept_of_ten([](Call&, Progress& end) { end.uncertainty = kTooUncertain; }) == 3);
  CHECK(repeats_kept_of_ten([](Call& call, Progress&) { call.duration = kTooLarge; }) == 3);
  CHECK(repeats_kept_of_ten([](Call& call, Progress&) { call.seq += kTooLarge; }) == 3);

  // After these, only the first comes in full.
  CHECK(repeats_kept_of_ten([](Call& call, Progress&) { call.start += kTooLarge; }) == 7);
  CHECK(repeats_kept_of_ten([](Call& call, Progress&) { call.start -= 2 * kMillisecond; }) == 7);
  CHECK(repeats_kept_of_ten([](Call& call, Progress&) { call.step = 3; }) == 7);
  CHECK(repeats_kept_of_ten([](Call& call, Progress&) { call.count = 5; }) == 7);
  CHECK(repeats_kept_of_ten([](Call& call, Progress& end) { end.id = ++call.id; }) == 7);
}

TEST_CASE("a transcript is whole or is given up, and never leaves its room") {
  constexpr TranscriptWord kUntouched = 0x5a5a5a5a;
  constexpr std::size_t kGuardWords = 128;
  Transcription transcription(test::make_random_job(1, 12, test::Ending::killed).journal);
  std::size_t size = 0;
  for (bool fits = false; !fits; ++size) {
    REQUIRE(size < kPlentyOfWords);
    std::vector<TranscriptWord> room(size + kGuardWords, kUntouched);
    const std::span<const TranscriptWord> words = transcription.write(std::span(room).first(size));
    REQUIRE(std::cmp_equal(std::ranges::count(std::span(room).last(kGuardWords), kUntouched),
                           kGuardWords));
    fits = !words.empty();
    if (fits) {
      TranscriptReader copy(transcription.reader, words);
      transcription.check_same_rows(copy);
    }
  }
  CHECK(size > sizeof(Row) / sizeof(TranscriptWord));
}

}  // namespace
}  // namespace nccltap::analysis
