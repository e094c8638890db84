#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "model/vocabulary.h"

namespace nccltap {

// A range in the NVTX domain `nccltap` around each call, with the row's id as its payload.
class NvtxRanges {
 public:
  explicit NvtxRanges(bool wanted);

  // False unless a profiler is attached.
  [[nodiscard]] bool are_heard() const { return domain_ != nullptr; }
  void push(Op op, std::int64_t id) const;
  void pop() const;

 private:
  void* domain_ = nullptr;
  std::array<void*, static_cast<std::size_t>(Op::group_end) + 1> names_{};
};

}  // namespace nccltap
