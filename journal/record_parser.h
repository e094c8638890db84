#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <tuple>
#include <utility>

#include "journal/format.h"

namespace nccltap::journal {

// Reads the records of one block, passing over the types that are not in the tuple `Records`, and
// the fields of later releases.
template <typename Records>
class ParserOf {
 public:
  explicit ParserOf(std::string_view payload = {}) { point_at(payload); }

  // Most blocks hold a few calls, and a new parser for each would cost as much as reading them.
  void restart(std::string_view payload) {
    point_at(payload);
    cut_short_ = false;
    if (std::exchange(has_read_rare_type_, false)) {
      previous_ = {};
    } else {
      std::apply([](auto&... records) { (forget_if_common(records), ...); }, previous_);
    }
  }

  // Gives the next record to `visit`, if that takes its type. False when there is none left.
  // A second parameter gets a bit for each field that is not as predicted.
  template <typename Visitor>
  bool visit_next(Visitor&& visit) {
    if (next_ == end_) {
      return false;
    }
    // A copy stays in a register, where the member would be stored and loaded for each field.
    const char* next = next_;
    const std::uint64_t head = number_at(next);
    const std::uint64_t changed = head >> kTypeBits;
    std::uint64_t type = head & ((1U << kTypeBits) - 1);
    const bool has_text = type == kFirstTypeWithText;
    if (has_text) {
      type = number_at(next);
    }
    const auto read_if_it_matches = [&](auto&... records) {
      return (read(type, has_text, changed, next, records, visit) || ...);
    };
    if (!std::apply(read_if_it_matches, previous_)) {
      next_ = next;
      skip_numbers(changed);
      if (has_text) {
        text();
      }
    }
    return true;
  }

  template <typename Visitor>
  void visit_all(Visitor&& visit) {
    while (visit_next(visit)) {
    }
  }

 private:
  template <typename Record>
  static constexpr bool kIsCommon = Record::kType <= Tally::kType;

  void point_at(std::string_view payload) {
    next_ = payload.data();
    end_ = payload.data() + payload.size();
    words_end_ = end_ - std::min(payload.size(), sizeof(std::uint32_t) - 1);
  }

  // Field by field: compilers clear a whole record with an instruction that is slow to start.
  template <typename Record>
  static void forget_if_common(Record& record) {
    if constexpr (kIsCommon<Record>) {
      std::apply([&](auto... fields) { ((record.*fields = 0), ...); }, Record::fields());
    }
  }

  template <typename Record, typename Visitor>
  bool read(std::uint64_t type, bool has_text, std::uint64_t changed, const char* next,
            Record& record, Visitor& visit) {
    static constexpr auto kFields = Record::fields();
    constexpr bool kHasText = Record::kType >= kFirstTypeWithText;
    if (type != Record::kType || has_text != kHasText) {
      return false;
    }
    if constexpr (!kIsCommon<Record>) {
      has_read_rare_type_ = true;
    }
    constexpr std::uint64_t kKnown = (std::uint64_t{1} << kFields.size()) - 1;
    std::uint64_t left = changed & kKnown;
    if constexpr (Record::kType <= Progress::kType) {
      // Most records are of these types, and their two times change most often.
      static_assert(kFields[0] == &Record::start && kFields[1] == &Record::duration);
      if ((left & 1) != 0) [[likely]] {
        add_step(record.start, next);
      }
      if ((left & 2) != 0) {
        add_step(record.duration, next);
      }
      left &= ~std::uint64_t{3};
    }
    for (; left != 0; left &= left - 1) {
      add_step(record.*kFields[std::countr_zero(left)], next);
    }
    next_ = next;
    if (changed > kKnown) [[unlikely]] {
      skip_numbers(changed & ~kKnown);
    }
    if constexpr (kHasText) {
      record.text = text();
    }
    if constexpr (requires { visit(record, changed); }) {
      if (!cut_short_) {
        visit(record, changed);
      }
    } else if constexpr (requires { visit(record); }) {
      if (!cut_short_) {
        visit(record);
      }
    }
    record.predict();
    return true;
  }

  void add_step(Field& field, const char*& next) {
    const std::uint64_t zigzag = number_at(next);
    field = wrapping_add(field, static_cast<Field>((zigzag >> 1) ^ (0 - (zigzag & 1))));
  }

  std::uint64_t number() { return number_at(next_); }

  // A word at a time: times differ in length at random, so a loop over bytes is mispredicted.
  std::uint64_t number_at(const char*& next) {
    if (next < words_end_) [[likely]] {
      std::uint32_t word = 0;
      std::memcpy(&word, next, sizeof word);
      if ((word & 0x80) == 0) {
        ++next;
        return word & 0x7f;
      }
      if (const std::uint32_t last_bytes = ~word & 0x8080'8080; last_bytes != 0) [[likely]] {
        next += (static_cast<unsigned>(std::countr_zero(last_bytes)) / 8) + 1;
        word &= (last_bytes ^ (last_bytes - 1)) & 0x7f7f'7f7f;
        // Closes the holes between the groups of 7 and then 14 bits, by moving the lower ones up.
        word += word & 0x007f'007f;
        word += 3 * (word & 0xffff);
        return word >> 3;
      }
    }
    next_ = next;
    const std::uint64_t value = number_by_bytes();
    next = next_;
    return value;
  }

  [[gnu::noinline]] std::uint64_t number_by_bytes() {
    std::uint64_t value = 0;
    const char* next = next_;
    for (unsigned shift = 0; next != end_ && shift < 64; shift += 7) {
      const auto byte = static_cast<std::uint8_t>(*next++);
      value |= std::uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) {
        next_ = next;
        return value;
      }
    }
    give_up();
    return 0;
  }

  [[gnu::noinline]] void skip_numbers(std::uint64_t changed) {
    for (; changed != 0; changed &= changed - 1) {
      number();
    }
  }

  std::string_view text() {
    const std::uint64_t length = number();
    if (std::cmp_greater(length, end_ - next_)) {
      give_up();
      return {};
    }
    const std::string_view found(next_, length);
    next_ += length;
    return found;
  }

  void give_up() {
    cut_short_ = true;
    next_ = end_;
  }

  const char* next_ = nullptr;
  const char* end_ = nullptr;
  // A whole word can be loaded from any place before this.
  const char* words_end_ = nullptr;
  bool cut_short_ = false;
  bool has_read_rare_type_ = false;
  Records previous_;
};

using RecordParser = ParserOf<Predictions>;

// The one that opens a block of calls.
[[nodiscard]] inline Tally tally_in(std::string_view payload) {
  Tally found;
  ParserOf<std::tuple<Tally>>(payload).visit_next([&](const Tally& tally) {
    // Loading fields as one stalls if they have just been stored apart.
    found.calls_before = tally.calls_before;
    found.calls = tally.calls;
  });
  return found;
}

}  // namespace nccltap::journal
