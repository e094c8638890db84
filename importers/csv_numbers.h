#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// Numbers as pandas, R and spreadsheets in any locale write them.
namespace nccltap::importers {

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
