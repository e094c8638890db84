#include "analysis/transcript.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "model/bandwidth.h"

// A transcript is a series of stretches. Each has a head, some Repeats and, but for the last, a row
// in full. A Repeat comes in full if it is the first of its shape, begins a step, follows a hole in
// the ids, or has a number that is too large. A row in full is a mask of the words in which it
// differs from the previous one, and then those words.
namespace nccltap::analysis {
namespace {

using transcript::Baseline;
using transcript::Head;
using transcript::kShapes;
using transcript::kWordsOfRow;

constexpr std::size_t kWordsOfRepeat = 3;
constexpr int kHalfBits = 32;
constexpr int kShapeBits = std::bit_width(kShapes - 1);
static_assert(std::is_trivially_copyable_v<Row> && sizeof(Row) % sizeof(TranscriptWord) == 0);
static_assert(kWordsOfRow <= std::numeric_limits<TranscriptWord>::digits, "One bit for each");

// Unrolled, so that each index is a constant.
template <typename Action>
void for_each_word(const Action& action) {
  [&]<std::size_t... Index>(std::index_sequence<Index...> /*all*/) {
    (action(Index), ...);
  }
  (std::make_index_sequence<kWordsOfRow>());
}

TranscriptWord word_of(const Row& row, std::size_t index) {
  TranscriptWord word = 0;
  std::memcpy(&word, reinterpret_cast<const char*>(&row) + (index * sizeof word), sizeof word);
  return word;
}

void set_word(Row& row, std::size_t index, TranscriptWord word) {
  std::memcpy(reinterpret_cast<char*>(&row) + (index * sizeof word), &word, sizeof word);
}

// Sources are read in short turns, too short for the processor to see where it is heading.
void fetch_ahead(std::span<const TranscriptWord> words) {
  constexpr std::size_t kWordsOfLine = 8;
  constexpr std::size_t kLines = 8;
  if (words.size() > kLines * kWordsOfLine) {
    for (std::size_t line = 1; line <= kLines; ++line) {
      __builtin_prefetch(&words[line * kWordsOfLine]);
    }
  }
}

bool has_text(const Row& row) {
  return (row.other_op.size() | row.info.size() | row.algo.size() | row.proto.size() |
          row.range.size()) != 0;
}

TranscriptWord join_halves(std::uint64_t low, std::uint64_t high) {
  return low | (high << kHalfBits);
}

std::uint32_t low_half(TranscriptWord word) {
  return static_cast<std::uint32_t>(word);
}

std::uint32_t high_half(TranscriptWord word) {
  return static_cast<std::uint32_t>(word >> kHalfBits);
}

}  // namespace

Baseline Baseline::after(const Row& row) {
  return {.id = static_cast<std::uint64_t>(row.id),
          .host_start_ns = static_cast<std::uint64_t>(row.host_start_ns.value_or(0)),
          .step = static_cast<std::uint64_t>(row.step.value_or(-1)) + 1};
}

TranscriptWriter::TranscriptWriter(std::span<TranscriptWord> room, TranscriptTexts& texts)
    : room_(room), texts_(texts) {}

void TranscriptWriter::add(std::span<const Repeat> repeats, RepeatSource& source) {
  while (!repeats.empty() && has_room_for(kWordsOfRepeat * repeats.size())) {
    repeats = repeats.subspan(pack(repeats));
    if (!repeats.empty()) [[unlikely]] {
      add(source.row_of(repeats.front()), std::min<std::size_t>(repeats.front().shape, kShapes));
      repeats = repeats.subspan(1);
    }
  }
}

std::span<const TranscriptWord> TranscriptWriter::finish() {
  if (!has_room_for(0)) {
    return {};
  }
  end_stretch(kShapes);
  return room_.first(used_);
}

bool TranscriptWriter::has_room_for(std::size_t words) {
  if (used_ + words > room_.size()) [[unlikely]] {
    room_ = {};
    return false;
  }
  return true;
}

std::size_t TranscriptWriter::pack(std::span<const Repeat> repeats) {
  Baseline baseline = baseline_;
  TranscriptWord* words = room_.data() + used_;
  for (const Repeat& repeat : repeats) {
    const auto start = static_cast<std::uint64_t>(repeat.host_start_ns);
    const std::uint64_t since_last = start - baseline.host_start_ns;
    const std::uint64_t until_gpu = static_cast<std::uint64_t>(repeat.gpu_start_ns) - start;
    const auto on_host = static_cast<std::uint64_t>(repeat.host_dur_ns);
    const auto on_gpu = static_cast<std::uint64_t>(repeat.gpu_dur_ns);
    const auto seq = static_cast<std::uint64_t>(repeat.seq);
    const auto uncertainty = static_cast<std::uint64_t>(repeat.uncertainty_ns);
    const bool is_small = high_half(since_last | until_gpu | on_host | on_gpu | seq) == 0 &&
                          (uncertainty >> (kHalfBits - kShapeBits)) == 0;
    const bool follows =
        static_cast<std::uint64_t>(repeat.id) == baseline.id + 1 && repeat.step == baseline.step;
    if (!is_small || !follows || repeat.shape >= kShapes || !known_shapes_[repeat.shape]) {
      break;
    }
    ++baseline.id;
    baseline.host_start_ns = start;
    *words++ = join_halves(since_last, on_host);
    *words++ = join_halves(until_gpu, on_gpu);
    *words++ = join_halves(seq, (uncertainty << kShapeBits) | repeat.shape);
  }
  const std::size_t count = baseline.id - baseline_.id;
  used_ += kWordsOfRepeat * count;
  baseline_ = baseline;
  return count;
}

[[gnu::flatten]] void TranscriptWriter::add(const Row& row, std::size_t shape) {
  const Row& kept = has_text(row) && !room_.empty() ? with_kept_texts(row) : row;
  // With its mask and the next head.
  if (!has_room_for(kWordsOfRow + 2)) {
    return;
  }
  end_stretch(shape);
  if (shape < kShapes) {
    known_shapes_[shape] = true;
  }
  baseline_ = Baseline::after(kept);

  TranscriptWord mask = 0;
  for_each_word([&](std::size_t index) {
    const std::size_t last_first = kWordsOfRow - 1 - index;
    mask = (2 * mask) + (word_of(kept, last_first) != previous_row_[last_first] ? 1 : 0);
  });
  TranscriptWord* words = room_.data() + used_;
  *words++ = mask;
  for (; mask != 0; mask &= mask - 1) {
    const int index = std::countr_zero(mask);
    previous_row_[index] = word_of(kept, index);
    *words++ = previous_row_[index];
  }
  head_ = words - room_.data();
  used_ = head_ + 1;
}

const Row& TranscriptWriter::with_kept_texts(const Row& row) {
  copy_ = row;
  for (const auto text : {&Row::other_op, &Row::info, &Row::algo, &Row::proto, &Row::range}) {
    keep(copy_.*text);
  }
  return copy_;
}

void TranscriptWriter::keep(std::string_view& text) {
  if (text.empty()) {
    return;
  }
  auto kept = texts_.find(text);
  if (kept == texts_.end()) {
    constexpr std::size_t kWordsOfNode = 10;
    const std::size_t words = kWordsOfNode + (text.size() / sizeof(TranscriptWord));
    if (!has_room_for(words)) {
      return;
    }
    room_ = room_.first(room_.size() - words);
    kept = texts_.emplace(text).first;
  }
  text = *kept;
}

void TranscriptWriter::end_stretch(std::size_t shape) {
  const Head head{.repeats = static_cast<std::uint32_t>((used_ - head_ - 1) / kWordsOfRepeat),
                  .shape = static_cast<std::uint32_t>(shape)};
  room_[head_] = std::bit_cast<TranscriptWord>(head);
}

TranscriptReader::TranscriptReader(RowSource& original, std::span<const TranscriptWord> words)
    : original_(original), all_(words) {
  rewind();
}

void TranscriptReader::rewind() {
  left_ = all_;
  baseline_ = {};
  std::memset(static_cast<void*>(&row_), 0, sizeof row_);
  begin_stretch();
}

void TranscriptReader::begin_stretch() {
  head_ = std::bit_cast<Head>(left_.front());
  left_ = left_.subspan(1);
  fetch_ahead(left_);
}

[[gnu::flatten]] const Row* TranscriptReader::next() {
  if (head_.repeats > 0) {
    return &row_of(unpack(1).front());
  }
  if (left_.empty()) {
    return nullptr;
  }
  const TranscriptWord* words = left_.data();
  for (TranscriptWord mask = *words++; mask != 0; mask &= mask - 1) {
    set_word(row_, std::countr_zero(mask), *words++);
  }
  left_ = left_.subspan(words - left_.data());
  baseline_ = Baseline::after(row_);
  if (head_.shape < kShapes) {
    shapes_.resize(std::max<std::size_t>(shapes_.size(), head_.shape + 1));
    shapes_[head_.shape] = row_;
  }
  begin_stretch();
  return &row_;
}

std::span<const Repeat> TranscriptReader::next_repeats() {
  return unpack(std::min<std::size_t>(head_.repeats, repeats_.size()));
}

std::span<const Repeat> TranscriptReader::unpack(std::size_t count) {
  const std::span<Repeat> repeats = std::span(repeats_).first(count);
  std::span<const TranscriptWord> words = left_;
  Baseline baseline = baseline_;
  for (Repeat& repeat : repeats) {
    baseline.host_start_ns += low_half(words[0]);
    repeat.id = static_cast<std::int64_t>(++baseline.id);
    repeat.seq = low_half(words[2]);
    repeat.host_start_ns = static_cast<std::int64_t>(baseline.host_start_ns);
    repeat.host_dur_ns = high_half(words[0]);
    repeat.gpu_start_ns = repeat.host_start_ns + low_half(words[1]);
    repeat.gpu_dur_ns = high_half(words[1]);
    repeat.uncertainty_ns = high_half(words[2]) >> kShapeBits;
    repeat.step = static_cast<std::uint32_t>(baseline.step);
    repeat.shape = high_half(words[2]) % kShapes;
    words = words.subspan(kWordsOfRepeat);
  }
  left_ = words;
  fetch_ahead(left_);
  baseline_ = baseline;
  head_.repeats -= count;
  return repeats;
}

const Row& TranscriptReader::row_of(const Repeat& repeat) {
  Row& row = spelt_out_;
  row = shapes_[repeat.shape];
  row.id = repeat.id;
  row.launch = repeat.id;
  row.seq = repeat.seq;
  row.host_start_ns = repeat.host_start_ns;
  row.host_dur_ns = repeat.host_dur_ns;
  row.launch_return_ns = repeat.launch_return_ns();
  row.gpu_start_ns = repeat.gpu_start_ns;
  row.gpu_dur_ns = repeat.gpu_dur_ns;
  row.uncertainty_ns = repeat.uncertainty_ns;
  row.step.reset();
  if (repeat.step != 0) {
    row.step = repeat.step - 1;
  }
  row.algbw_gbs.reset();
  row.busbw_gbs.reset();
  Row* const alone = &row;
  apportion_launch({&alone, 1});
  return row;
}

}  // namespace nccltap::analysis
