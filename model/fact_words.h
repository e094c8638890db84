#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>

#include "model/numbers.h"

namespace nccltap {

// Takes a fact's value apart at its spaces.
class FactWords {
 public:
  explicit FactWords(std::string_view text) : rest_(text) {}

  std::string_view word() {
    const std::string_view first = rest_.substr(0, rest_.find(' '));
    rest_.remove_prefix(std::min(first.size() + 1, rest_.size()));
    return first;
  }
  std::optional<std::int64_t> number() {
    const std::optional<std::int64_t> value = parse_integer<std::int64_t>(word());
    return value && *value >= 0 ? value : std::nullopt;
  }
  [[nodiscard]] std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
};

}  // namespace nccltap
