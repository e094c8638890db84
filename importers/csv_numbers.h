#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <string_view>

#include "importers/text.h"

// Numbers as pandas, R and spreadsheets in any locale write them.
namespace nccltap::importers {

// Eight digits at once, since timestamps are most of a row's digits.
[[nodiscard]] inline std::optional<std::uint64_t> first_eight_digits(std::string_view text) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::uint64_t kEachByte = 0x0101010101010101;
  std::uint64_t digits = 0;
  std::memcpy(&digits, text.data(), sizeof digits);
  digits ^= '0' * kEachByte;
  if (((digits | (digits + (6 * kEachByte))) & (0xf0 * kEachByte)) != 0) {
    return std::nullopt;
  }
  const std::uint64_t pairs = ((digits * 10) + (digits >> 8)) & 0x00ff00ff00ff00ff;
  const std::uint64_t fours = ((pairs * 100) + (pairs >> 16)) & 0x0000ffff0000ffff;
  return ((fours * 10'000) + (fours >> 32)) & 0xffffffff;
}

// What nearly every cell is: 1 to 19 digits, which cannot overflow.
[[nodiscard]] inline std::optional<std::uint64_t> plain_digits(std::string_view text) {
  if (text.empty() || text.size() > std::numeric_limits<std::uint64_t>::digits10) {
    return std::nullopt;
  }
  std::uint64_t value = 0;
  for (; text.size() >= 8; text.remove_prefix(8)) {
    const std::optional<std::uint64_t> eight = first_eight_digits(text);
    if (!eight) {
      return std::nullopt;
    }
    value = (value * 100'000'000) + *eight;
  }
  for (const char letter : text) {
    if (!is_digit(letter)) {
      return std::nullopt;
    }
    value = (value * 10) + static_cast<std::uint64_t>(letter - '0');
  }
  return value;
}

struct SpelledInteger {
  enum class Problem : std::uint8_t { none, not_a_number, fraction, too_large, ambiguous };

  Problem problem = Problem::none;
  bool negative = false;
  std::uint64_t magnitude = 0;
  // It has a decimal mark or an exponent, so it has been a floating-point number.
  bool was_float = false;
  // What its last digit is worth: 10^17 for 1.7E+18.
  std::uint64_t last_digit = 1;
};

// Takes `3.0`, `3,0`, `1.5E+3`, `1,234` and `1 234`. `decimal_mark` is the file's, where known:
// without it `3,000` is ambiguous.
[[nodiscard]] SpelledInteger parse_spelled_integer(std::string_view text,
                                                   std::optional<char> decimal_mark);

[[nodiscard]] std::optional<double> parse_spelled_real(std::string_view text);

// The decimal mark of the locale that wrote this number, if the number shows it.
[[nodiscard]] std::optional<char> decimal_mark_shown_by(std::string_view number);

}  // namespace nccltap::importers
