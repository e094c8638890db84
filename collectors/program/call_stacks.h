#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <string>

#include "collectors/writer/fact_queue.h"

namespace nccltap {

// The native stacks of NCCL calls. Each distinct one is put on record once, as addresses within
// files: the command line finds the names.
class CallStacks {
 public:
  explicit CallStacks(FactQueue& fact_queue) : fact_queue_(fact_queue) {}

  // The number of this thread's stack, from 1. 0 where it has none, or there are too many.
  [[nodiscard]] std::uint16_t take_here();

 private:
  [[nodiscard]] std::uint16_t add(std::uint64_t key, std::span<const std::uintptr_t> addresses);

  FactQueue& fact_queue_;
  std::mutex mutex_;
  // By a hash of their addresses.
  std::map<std::uint64_t, std::uint16_t> stacks_;
  // By path and build id.
  std::map<std::string, std::int64_t> files_;
};

}  // namespace nccltap
