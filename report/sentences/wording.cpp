#include "report/sentences/wording.h"

#include <array>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <utility>
#include <vector>

namespace nccltap::report {
namespace {

constexpr std::size_t kMostListed = 8;

std::string join(std::span<const std::string> items, std::size_t left_out) {
  std::string text;
  for (std::size_t index = 0; index < items.size(); ++index) {
    if (index > 0) {
      text += index + 1 == items.size() && left_out == 0 ? " and " : ", ";
    }
    text += items[index];
  }
  return left_out == 0 ? text : text + " and " + std::to_string(left_out) + " more";
}

}  // namespace

std::string number_text(double value) {
  const double size = std::abs(value);
  int decimals = size < 10 ? 2 : 1;
  if (size >= 100) {
    decimals = 0;
  }
  // Room for the largest double written in full.
  std::array<char, 320> digits{};
  char* const first = digits.data();
  std::string text(
      first,
      std::to_chars(first, first + digits.size(), value, std::chars_format::fixed, decimals).ptr);
  if (decimals > 0) {
    text.erase(text.find_last_not_of('0') + 1);
    if (text.ends_with('.')) {
      text.pop_back();
    }
  }
  return text;
}

std::string duration_text(double nanoseconds) {
  struct Unit {
    double from;
    double length;
    std::string_view name;
  };
  static constexpr std::array kUnits{Unit{7200e9, 3600e9, " h"}, Unit{120e9, 60e9, " min"},
                                     Unit{1e9, 1e9, " s"}, Unit{1e6, 1e6, " ms"},
                                     Unit{1e3, 1e3, " µs"}};
  for (const Unit& unit : kUnits) {
    if (std::abs(nanoseconds) >= unit.from) {
      return number_text(nanoseconds / unit.length) + std::string(unit.name);
    }
  }
  return number_text(std::round(nanoseconds)) + " ns";
}

std::string bytes_text(std::int64_t bytes) {
  static constexpr std::array<std::string_view, 5> kUnits{" B", " KiB", " MiB", " GiB", " TiB"};
  auto value = static_cast<double>(bytes);
  std::size_t unit = 0;
  while (value >= 1024 && unit + 1 < kUnits.size()) {
    value /= 1024;
    ++unit;
  }
  return number_text(value) + std::string(kUnits[unit]);
}

std::string percent_text(double share) {
  const double scale = std::abs(share) < 0.1 ? 10 : 1;
  return number_text(std::round(share * 100 * scale) / scale) + '%';
}

std::string count_text(std::int64_t count, std::string_view noun) {
  return std::to_string(count) + ' ' + std::string(noun) + (count == 1 ? "" : "s");
}

std::string ranges_text(std::span<const int> numbers) {
  std::vector<std::string> ranges;
  std::size_t first = 0;
  while (first < numbers.size() && ranges.size() < kMostListed) {
    std::size_t last = first;
    while (last + 1 < numbers.size() && numbers[last + 1] - 1 == numbers[last]) {
      ++last;
    }
    // "3 and 4" reads better than "3-4".
    if (last == first + 1) {
      last = first;
    }
    std::string range = std::to_string(numbers[first]);
    if (last > first) {
      range += '-' + std::to_string(numbers[last]);
    }
    ranges.push_back(std::move(range));
    first = last + 1;
  }
  return join(ranges, numbers.size() - first);
}

std::string ranks_text(std::span<const int> ranks) {
  return (ranks.size() == 1 ? "rank " : "ranks ") + ranges_text(ranks);
}

std::string few_ranks_text(std::span<const int> ranks) {
  constexpr std::size_t kLongest = 26;
  std::string listed = ranks_text(ranks);
  return listed.size() <= kLongest ? listed : count_text(std::ssize(ranks), "rank");
}

std::string list_text(std::span<const std::string> items) {
  const std::size_t shown = std::min(items.size(), kMostListed);
  return join(items.first(shown), items.size() - shown);
}

std::string capitalised(std::string text) {
  if (!text.empty() && text.front() >= 'a' && text.front() <= 'z') {
    text.front() = static_cast<char>(text.front() - 'a' + 'A');
  }
  return text;
}

}  // namespace nccltap::report
