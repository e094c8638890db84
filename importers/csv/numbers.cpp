#include "importers/csv/numbers.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string>

#include "importers/bytes/text.h"
#include "model/numbers.h"

namespace nccltap::importers {
namespace {

using Problem = SpelledInteger::Problem;

char other_mark(char mark) {
  return mark == '.' ? ',' : '.';
}

// Without what keeps a spreadsheet from converting it: `'12` and `="12"`.
std::string_view unprotected(std::string_view text) {
  if (text.size() > 2 && text.starts_with("=\"") && text.ends_with('"')) {
    return text.substr(2, text.size() - 3);
  }
  consume(text, "'");
  return text;
}

bool consume_group_mark(std::string_view& text, char decimal_mark) {
  const char mark = other_mark(decimal_mark);
  if (consume(text, {&mark, 1}) || consume(text, " ") || consume(text, "'")) {
    return true;
  }
  // The no-break spaces, and the Swiss apostrophe: in UTF-8, and as Excel writes them on Windows.
  const auto marks = {"\xc2\xa0", "\xe2\x80\xaf", "\xe2\x80\x99", "\xa0", "\x92"};
  return std::ranges::any_of(marks, [&](const char* wide) { return consume(text, wide); });
}

std::size_t take_digits(std::string_view& text, std::string& digits) {
  const std::size_t count = std::min(text.find_first_not_of("0123456789"), text.size());
  digits += text.substr(0, count);
  text.remove_prefix(count);
  return count;
}

// digits × 10^exponent
struct Decimal {
  bool negative = false;
  std::string digits;
  std::int64_t exponent = 0;
  bool is_float = false;
};

std::optional<Decimal> parse_decimal(std::string_view text, char decimal_mark) {
  Decimal number;
  number.negative = consume(text, "-") || consume(text, "\xe2\x88\x92");
  if (!number.negative) {
    consume(text, "+");
  }
  std::size_t last_group = take_digits(text, number.digits);
  bool is_grouped = false;
  // Groups before the last have two digits in India.
  while (last_group >= 1 && last_group <= 3 && consume_group_mark(text, decimal_mark)) {
    last_group = take_digits(text, number.digits);
    is_grouped = true;
  }
  if (consume(text, {&decimal_mark, 1})) {
    number.exponent = -static_cast<std::int64_t>(take_digits(text, number.digits));
    number.is_float = true;
  }
  if (consume(text, "e") || consume(text, "E")) {
    consume(text, "+");
    const std::optional<std::int16_t> exponent = parse_integer<std::int16_t>(text);
    if (!exponent) {
      return std::nullopt;
    }
    number.exponent += *exponent;
    number.is_float = true;
    text = {};
  }
  const bool is_whole = text.empty() && !number.digits.empty() && (!is_grouped || last_group == 3);
  return is_whole ? std::optional(std::move(number)) : std::nullopt;
}

SpelledInteger to_integer(Decimal number) {
  while (number.exponent < 0 && number.digits.ends_with('0')) {
    number.digits.pop_back();
    ++number.exponent;
  }
  SpelledInteger integer{.negative = number.negative, .was_float = number.is_float};
  if (number.digits.find_first_not_of('0') == std::string_view::npos) {
    return integer;
  }
  if (number.exponent < 0) {
    return {.problem = Problem::fraction};
  }
  const auto digits = parse_integer<std::uint64_t>(number.digits);
  if (!digits) {
    return {.problem = Problem::too_large};
  }
  integer.magnitude = *digits;
  for (std::int64_t power = 0; power < number.exponent; ++power) {
    if (__builtin_mul_overflow(integer.magnitude, 10, &integer.magnitude)) {
      return {.problem = Problem::too_large};
    }
    integer.last_digit *= 10;
  }
  return integer;
}

}  // namespace

std::optional<char> decimal_mark_shown_by(std::string_view number) {
  const std::size_t first = number.find_first_of(".,");
  const std::size_t last = number.find_last_of(".,");
  if (first == std::string_view::npos) {
    return std::nullopt;
  }
  if (first != last) {
    return number[first] == number[last] ? other_mark(number[last]) : number[last];
  }
  const std::string_view after = number.substr(last + 1);
  const bool may_group = first >= 1 && first <= 3 && number.front() != '0' && after.size() == 3 &&
                         std::ranges::all_of(after, is_digit);
  return may_group ? std::nullopt : std::optional(number[last]);
}

SpelledInteger parse_spelled_integer(std::string_view text, std::optional<char> decimal_mark) {
  text = unprotected(text);
  if (const std::optional<char> shown = decimal_mark_shown_by(text)) {
    decimal_mark = shown;
  }
  const std::size_t mark = text.find_first_of(".,");
  if (!decimal_mark && mark != std::string_view::npos) {
    if (text.ends_with("000")) {
      return {.problem = Problem::ambiguous};
    }
    // Only as a group mark does it leave an integer.
    decimal_mark = other_mark(text[mark]);
  }
  std::optional<Decimal> number = parse_decimal(text, decimal_mark.value_or('.'));
  return number ? to_integer(std::move(*number)) : SpelledInteger{.problem = Problem::not_a_number};
}

std::optional<double> parse_spelled_real(std::string_view text) {
  const auto parse = [](std::string_view plain) {
    double value = 0;
    const auto [end, error] = std::from_chars(plain.data(), plain.data() + plain.size(), value);
    const bool is_number = error == std::errc{} && end == plain.data() + plain.size();
    return is_number && std::isfinite(value) ? std::optional(value) : std::nullopt;
  };
  if (const std::optional<double> value = parse(text)) {
    return value;
  }
  text = unprotected(text);
  const char lone_mark = contains(text, ",") ? ',' : '.';
  const auto number = parse_decimal(text, decimal_mark_shown_by(text).value_or(lone_mark));
  if (!number) {
    return std::nullopt;
  }
  return parse((number->negative ? "-" : "") + number->digits + "e" +
               std::to_string(number->exponent));
}

}  // namespace nccltap::importers
