#pragma once

#include <atomic>
#include <cstdint>

#include "model/marks.h"

namespace nccltap {

// The job's ranges and steps, in the NVTX domain `nccltap ranges`. Silent without a profiler.
class NvtxProgramRanges {
 public:
  void connect();

  // `metadata` may be null.
  void push(const char* name, Category category, const char* metadata) const;
  void pop() const;
  void begin_step(std::uint32_t number);
  void end_step();

 private:
  void* domain_ = nullptr;
  std::atomic<std::uint64_t> open_step_{0};
};

}  // namespace nccltap
