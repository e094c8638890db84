#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/row.h"

// One source's rows as the first pass read them, packed so that the second need not decode its
// file again. A Repeat takes three words, and most other rows about fifteen.
namespace nccltap::analysis {

using TranscriptWord = std::uint64_t;
using TranscriptTexts = std::set<std::string, std::less<>>;

namespace transcript {

inline constexpr std::size_t kShapes = 256;
inline constexpr std::size_t kWordsOfRow = sizeof(Row) / sizeof(TranscriptWord);

// Opens a stretch of Repeats, and describes the row that follows them.
struct Head {
  std::uint32_t repeats = 0;
  // kShapes if the row is no Repeat.
  std::uint32_t shape = 0;
};

// What the next Repeat is packed against.
struct Baseline {
  std::uint64_t id = 0;
  std::uint64_t host_start_ns = 0;
  std::uint64_t step = 0;

  [[nodiscard]] static Baseline after(const Row& row);
};

}  // namespace transcript

class TranscriptWriter {
 public:
  // It gives up if the rows do not fit in `room`. Their texts count too.
  TranscriptWriter(std::span<TranscriptWord> room, TranscriptTexts& texts);

  void add(std::span<const Repeat> repeats, RepeatSource& source);
  void add(const Row& row) { add(row, transcript::kShapes); }
  // The part of the room that it has filled. Empty if it gave up.
  [[nodiscard]] std::span<const TranscriptWord> finish();

 private:
  [[nodiscard]] bool has_room_for(std::size_t words);
  // Gives how many it took: those up to the first that must come in full.
  [[nodiscard]] std::size_t pack(std::span<const Repeat> repeats);
  [[gnu::noinline]] void add(const Row& row, std::size_t shape);
  [[nodiscard, gnu::noinline]] const Row& with_kept_texts(const Row& row);
  void keep(std::string_view& text);
  void end_stretch(std::size_t shape);

  std::span<TranscriptWord> room_;
  TranscriptTexts& texts_;
  // Where the open stretch of Repeats will have its head.
  std::size_t head_ = 0;
  std::size_t used_ = 1;
  transcript::Baseline baseline_;
  std::array<TranscriptWord, transcript::kWordsOfRow> previous_row_{};
  std::array<bool, transcript::kShapes> known_shapes_{};
  Row copy_;
};

class TranscriptReader final : public RowSource, private RepeatSource {
 public:
  // `words` is all that a writer gave. Its texts must still exist.
  TranscriptReader(RowSource& original, std::span<const TranscriptWord> words);

  [[nodiscard]] const Process& process() const override { return original_.process(); }
  [[nodiscard]] const Row* next() override;
  void rewind() override;
  [[nodiscard]] RepeatSource* repeats() override { return this; }

 private:
  [[nodiscard]] std::int64_t call_count() const override {
    return original_.repeats()->call_count();
  }
  [[nodiscard]] std::span<const Repeat> next_repeats() override;
  [[nodiscard]] const Row& row_of(const Repeat& repeat) override;

  void begin_stretch();
  [[nodiscard]] std::span<const Repeat> unpack(std::size_t count);

  RowSource& original_;
  std::span<const TranscriptWord> all_;
  std::span<const TranscriptWord> left_;
  // Of the current stretch.
  transcript::Head head_;
  transcript::Baseline baseline_;
  Row row_;
  Row spelt_out_;
  // A row of each shape.
  std::vector<Row> shapes_;
  std::array<Repeat, 32> repeats_;
};

}  // namespace nccltap::analysis
