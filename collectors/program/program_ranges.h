#pragma once

#include <atomic>
#include <cstdint>

#include "collectors/program/roctx.h"
#include "model/marks.h"

namespace nccltap {

// The job's ranges and steps, in the NVTX domain `nccltap ranges` or in rocTX. Silent without a
// profiler.
class ProgramRanges {
 public:
  void connect(Roctx::FindSymbol find);

  // `metadata` may be null.
  void push(const char* name, Category category, const char* metadata) const;
  void pop() const;
  void begin_step(std::uint32_t number);
  void end_step();

 private:
  Roctx roctx_;
  void* domain_ = nullptr;
  std::atomic<std::uint64_t> open_step_{0};
};

}  // namespace nccltap
