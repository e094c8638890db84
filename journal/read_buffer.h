#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "journal/format.h"

namespace nccltap::journal {

// Room for a part of a file. Each part costs opening the file again, so parts are large, unless
// thousands of journals are being read side by side.
class ReadBuffer {
 public:
  // The room beyond a block spares the search after damage from reading again at every byte.
  static constexpr std::size_t kSmall = kMaxPayload + 1024;
  static constexpr std::size_t kLarge = 96 * 1024;
  static constexpr int kMostLarge = 64;

  // For as many of those bytes as it can take. What it held is lost.
  [[nodiscard]] std::span<char> room_for(std::uint64_t bytes) {
    if (size_ < std::min<std::uint64_t>(bytes, kSmall)) {
      release();
      const std::size_t size =
          std::min<std::uint64_t>(bytes, in_use_ < kMostLarge ? kLarge : kSmall);
      bytes_.reset(new char[size]);
      size_ = size;
      ++in_use_;
    }
    return {bytes_.get(), std::min<std::uint64_t>(bytes, size_)};
  }

  void release() {
    size_ = 0;
    bytes_.reset();
  }

 private:
  struct Free {
    void operator()(const char* bytes) const {
      --in_use_;
      delete[] bytes;
    }
  };

  static inline std::atomic<int> in_use_{0};

  std::unique_ptr<char, Free> bytes_;
  std::size_t size_ = 0;
};

}  // namespace nccltap::journal
