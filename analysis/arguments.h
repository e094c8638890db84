#pragma once

#include <cstdint>
#include <optional>

#include "model/hash.h"
#include "model/row.h"

namespace nccltap::analysis {

// What the members of an operation must agree on. Imported rows may lack any of it.
struct Arguments {
  std::optional<std::uint64_t> count;
  std::optional<DataType> dtype;
  std::optional<int> root;
  std::optional<RedOp> redop;
  Op op = Op::other;
  bool is_barrier = false;
  // In a journal, only a stack shows a barrier.
  bool has_stack = false;
};

// The same in half the room. Those that are equal here agree.
class PackedArguments {
 public:
  PackedArguments() = default;
  explicit PackedArguments(Op op) : op_(op) {}
  explicit PackedArguments(const Row& row) : op_(row.op) {
    keep(count_, row.count, kCount);
    keep(dtype_, row.dtype, kDtype);
    if (has_root(op_)) {
      keep(root_, row.root, kRoot);
    }
    if (has_redop(op_)) {
      keep(redop_, row.redop, kRedop);
    }
    known_ |= (row.flags & flag::kBarrier) != 0 ? kIsBarrier : 0;
    known_ |= row.stack ? kHasStack : 0;
  }

  [[nodiscard]] Op op() const { return op_; }
  [[nodiscard]] Arguments unpacked() const {
    return {.count = if_known(count_, kCount),
            .dtype = if_known(dtype_, kDtype),
            .root = if_known(root_, kRoot),
            .redop = if_known(redop_, kRedop),
            .op = op_,
            .is_barrier = (known_ & kIsBarrier) != 0,
            .has_stack = (known_ & kHasStack) != 0};
  }
  [[nodiscard]] bool has_size_of(const PackedArguments& other) const {
    return count_ == other.count_ && dtype_ == other.dtype_;
  }
  [[nodiscard]] std::uint32_t hash() const {
    const auto small = [](auto value) { return static_cast<std::uint64_t>(value) & 0xffff; };
    const std::uint64_t kinds =
        small(op_) | (small(dtype_) << 16) | (small(redop_) << 32) | (small(root_) << 48);
    return static_cast<std::uint32_t>(hash_combine(kinds, count_));
  }

  bool operator==(const PackedArguments&) const = default;

 private:
  static constexpr std::uint8_t kCount = 1;
  static constexpr std::uint8_t kDtype = 2;
  static constexpr std::uint8_t kRoot = 4;
  static constexpr std::uint8_t kRedop = 8;
  static constexpr std::uint8_t kIsBarrier = 16;
  static constexpr std::uint8_t kHasStack = 32;

  template <typename Value>
  void keep(Value& field, const std::optional<Value>& value, std::uint8_t bit) {
    if (value) {
      field = *value;
      known_ |= bit;
    }
  }

  template <typename Value>
  [[nodiscard]] std::optional<Value> if_known(Value field, std::uint8_t bit) const {
    return (known_ & bit) != 0 ? std::optional(field) : std::nullopt;
  }

  std::uint64_t count_ = 0;
  DataType dtype_{};
  int root_ = 0;
  Op op_ = Op::other;
  RedOp redop_{};
  std::uint8_t known_ = 0;
};

}  // namespace nccltap::analysis
