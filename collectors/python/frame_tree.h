#pragma once

#include <cstdint>
#include <limits>
#include <unordered_map>

#include "collectors/python/stack_reader.h"
#include "journal/block_builder.h"

namespace nccltap::python {

// Puts stacks on record as branches of one tree, so that a new one costs only its new frames.
class FrameTree {
 public:
  static constexpr std::int64_t kNoLimit = std::numeric_limits<std::int64_t>::max();

  explicit FrameTree(journal::BlockBuilder& records) : records_(records) {}

  // The node of its innermost frame, or 0 for none. New records take their size from `bytes_left`.
  // Without room for more, it is the innermost frame that is on record.
  journal::Field add(const Stack& stack, std::int64_t& bytes_left);

 private:
  [[nodiscard]] journal::Field add(const Function& function, std::int64_t& bytes_left);

  journal::BlockBuilder& records_;
  // By hashes.
  std::unordered_map<std::uint64_t, std::uint32_t> nodes_;
  std::unordered_map<std::uint64_t, std::uint32_t> functions_;
};

}  // namespace nccltap::python
