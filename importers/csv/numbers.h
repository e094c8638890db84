#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

#include "importers/bytes/text.h"

// Numbers as pandas, R and spreadsheets in any locale write them.
namespace nccltap::importers {

// What nearly every cell is: 1 to 19 digits, which cannot overflow.
[[nodiscard]] inline std::optional<std::uint64_t> plain_digits(std::string_view text) {
  if (text.empty() || text.size() > std::numeric_limits<std::uint64_t>::digits10) {
    return std::nullopt;
  }
  std::uint64_t value = 0;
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
