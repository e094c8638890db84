#pragma once

#include <stdexcept>

namespace nccltap {

inline constexpr int kDone = 0;
inline constexpr int kFoundSomething = 1;
inline constexpr int kUnusable = 2;

// The command line asks for something that makes no sense. The message says what would.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace nccltap
