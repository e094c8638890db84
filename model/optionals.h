#pragma once

#include <optional>

namespace nccltap {

// What is unknown agrees with anything.
template <typename Value>
[[nodiscard]] bool known_to_differ(const std::optional<Value>& one,
                                   const std::optional<Value>& other) {
  return one && other && *one != *other;
}

}  // namespace nccltap
