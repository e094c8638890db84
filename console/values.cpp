#include "console/values.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "console/errors.h"
#include "model/numbers.h"
#include "model/vocabulary.h"

namespace nccltap {
namespace {

[[noreturn]] void refuse(std::string_view text, std::string_view expected) {
  throw UsageError(fmt::format("expected {}, not '{}'", expected, text));
}

}  // namespace

std::string one_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  std::string valid;
  for (const std::string_view choice : choices) {
    if (equal_ignoring_case(text, choice)) {
      return std::string(choice);
    }
    valid.append(valid.empty() ? "one of " : ", ").append(choice);
  }
  refuse(text, valid);
}

int positive_number(std::string_view text) {
  const auto number = parse_integer<int>(text);
  if (!number || *number < 1) {
    refuse(text, "a whole number from 1 up");
  }
  return *number;
}

std::size_t limit_or_all(std::string_view text) {
  if (equal_ignoring_case(text, "all")) {
    return std::numeric_limits<std::size_t>::max();
  }
  const auto number = parse_integer<std::size_t>(text);
  if (!number || *number < 1) {
    refuse(text, "a whole number from 1 up, or all");
  }
  return *number;
}

std::int64_t seconds_as_ns(std::string_view text) {
  // About 30 years: adding it to a Unix time cannot overflow.
  constexpr double kLongest = 1e9;
  double seconds = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), seconds);
  const bool is_number = error == std::errc{} && stop == text.data() + text.size();
  if (!is_number || !(seconds >= 0 && seconds <= kLongest)) {
    refuse(text, "seconds, such as 30 or 0.5");
  }
  return std::llround(seconds * kSecond);
}

Words split_at_commas(std::string_view text) {
  Words parts;
  for (std::size_t comma = text.find(','); comma != std::string_view::npos;
       comma = text.find(',')) {
    parts.emplace_back(text.substr(0, comma));
    text.remove_prefix(comma + 1);
  }
  parts.emplace_back(text);
  return parts;
}

void NumberSet::add(std::string_view text) {
  for (const std::string& part : split_at_commas(text)) {
    const std::size_t dash = part.find('-');
    const auto first = parse_integer<std::int64_t>(part.substr(0, dash));
    auto last = first;
    if (part.ends_with('-') && dash + 1 == part.size()) {
      last = std::numeric_limits<std::int64_t>::max();
    } else if (dash != std::string::npos) {
      last = parse_integer<std::int64_t>(part.substr(dash + 1));
    }
    if (!first || !last || *last < *first) {
      refuse(text, "numbers and ranges, such as 0-3,7");
    }
    ranges_.emplace_back(*first, *last);
  }
}

bool NumberSet::contains(std::int64_t number) const {
  return std::ranges::any_of(ranges_, [number](const auto& range) {
    return range.first <= number && number <= range.second;
  });
}

}  // namespace nccltap
