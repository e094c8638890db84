#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "system/words.h"

// The values of options. Each throws UsageError, saying what is valid.
namespace nccltap {

// In any letter case. Returns the choice as it is spelled here.
[[nodiscard]] std::string one_of(std::string_view text,
                                 std::initializer_list<std::string_view> choices);
// From 1 up.
[[nodiscard]] int positive_number(std::string_view text);
// A positive number, or `all` for no limit.
[[nodiscard]] std::size_t limit_or_all(std::string_view text);
// "1.5" gives 1,500,000,000. Not negative.
[[nodiscard]] std::int64_t seconds_as_ns(std::string_view text);

[[nodiscard]] Words split_at_commas(std::string_view text);

// Numbers written like `0-3,7,100-`.
class NumberSet {
 public:
  void add(std::string_view text);

  [[nodiscard]] bool empty() const { return ranges_.empty(); }
  [[nodiscard]] bool contains(std::int64_t number) const;

 private:
  std::vector<std::pair<std::int64_t, std::int64_t>> ranges_;
};

}  // namespace nccltap
