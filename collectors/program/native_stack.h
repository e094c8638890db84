#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "model/program_facts.h"

namespace nccltap {

// A frame whose file has no number yet. Code in no file has an empty path.
struct LocatedFrame {
  CodeFile file;
  std::uint64_t address = 0;
};

// The innermost return addresses of the thread that makes it.
class NativeStack {
 public:
  NativeStack();

  // Equal for equal stacks.
  [[nodiscard]] std::uint64_t key() const;
  // Without our own frames. It takes the loader's lock.
  [[nodiscard]] std::vector<LocatedFrame> locate() const;

 private:
  static constexpr std::size_t kMostFrames = 100;

  std::array<std::uintptr_t, kMostFrames> addresses_{};
  std::size_t size_ = 0;
};

}  // namespace nccltap
