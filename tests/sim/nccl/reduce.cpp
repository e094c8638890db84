#include "nccl/reduce.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <type_traits>

namespace gpusim::nccl {
namespace {

// Each format reads one element into a type that C++ can compute with, and writes it back.
template <typename T>
struct Native {
  using Value = T;
  using Bits = T;

  static Value decode(Bits bits) { return bits; }
  static Bits encode(Value value) { return value; }
};

// Finite numbers only: results that are too large become the largest pattern.
template <typename Storage, int ExponentBits, int FractionBits>
struct SmallFloat {
  using Value = float;
  using Bits = Storage;

  static constexpr int kLeastExponent = 2 - (1 << (ExponentBits - 1));
  static constexpr int kSign = 1 << (ExponentBits + FractionBits);

  static Value decode(Bits bits) {
    const int steps = std::max(((bits & (kSign - 1)) >> FractionBits) - 1, 0);
    const auto significand = static_cast<float>((bits & (kSign - 1)) - (steps << FractionBits));
    const float magnitude = std::ldexp(significand, kLeastExponent + steps - FractionBits);
    return (bits & kSign) != 0 ? -magnitude : magnitude;
  }

  static Bits encode(Value value) {
    const int exponent = std::clamp(std::ilogb(value), kLeastExponent, 1 << ExponentBits);
    const long significand = std::lrint(std::ldexp(std::abs(value), FractionBits - exponent));
    const long magnitude = ((exponent - kLeastExponent) << FractionBits) + significand;
    return static_cast<Bits>(std::clamp<long>(magnitude, 0, kSign - 1) | (value < 0 ? kSign : 0));
  }
};

template <typename Action>
void with_format(DataType type, Action action) {
  switch (type) {
    case DataType::int8:
      return action(Native<std::int8_t>{});
    case DataType::uint8:
      return action(Native<std::uint8_t>{});
    case DataType::int32:
      return action(Native<std::int32_t>{});
    case DataType::uint32:
      return action(Native<std::uint32_t>{});
    case DataType::int64:
      return action(Native<std::int64_t>{});
    case DataType::uint64:
      return action(Native<std::uint64_t>{});
    case DataType::float16:
      return action(SmallFloat<std::uint16_t, 5, 10>{});
    case DataType::float32:
      return action(Native<float>{});
    case DataType::float64:
      return action(Native<double>{});
    case DataType::bfloat16:
      return action(SmallFloat<std::uint16_t, 8, 7>{});
    case DataType::float8_e4m3:
      return action(SmallFloat<std::uint8_t, 4, 3>{});
    case DataType::float8_e5m2:
      return action(SmallFloat<std::uint8_t, 5, 2>{});
  }
}

template <typename Format>
auto load(const std::byte* values, std::size_t index) {
  typename Format::Bits bits{};
  std::memcpy(&bits, values + index * sizeof bits, sizeof bits);
  return Format::decode(bits);
}

// Replaces each value with `change(value, index)`.
template <typename Format, typename Change>
void update(std::byte* values, std::size_t count, Change change) {
  for (std::size_t index = 0; index < count; ++index) {
    const auto bits = Format::encode(change(load<Format>(values, index), index));
    std::memcpy(values + index * sizeof bits, &bits, sizeof bits);
  }
}

// Integers wrap around, as on a GPU.
template <typename T, typename Operator>
T apply(Operator operation, T left, T right) {
  using Wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  return static_cast<T>(operation(static_cast<Wide>(left), static_cast<Wide>(right)));
}

template <typename T>
T combine(RedOp op, T left, T right) {
  switch (op) {
    case RedOp::prod:
      return apply(std::multiplies{}, left, right);
    case RedOp::max:
      return std::max(left, right);
    case RedOp::min:
      return std::min(left, right);
    default:
      return apply(std::plus{}, left, right);
  }
}

}  // namespace

void accumulate(DataType type, RedOp op, std::byte* total, const std::byte* input,
                std::size_t count) {
  with_format(type, [&]<typename Format>(Format) {
    update<Format>(total, count, [&](auto value, std::size_t index) {
      return combine(op, value, load<Format>(input, index));
    });
  });
}

void divide(DataType type, std::byte* values, std::size_t count, int divisor) {
  with_format(type, [&]<typename Format>(Format) {
    update<Format>(values, count, [&]<typename Value>(Value value, std::size_t) {
      return static_cast<Value>(value / static_cast<decltype(+value)>(divisor));
    });
  });
}

void multiply(DataType type, std::byte* values, std::size_t count, const std::byte* factor) {
  with_format(type, [&]<typename Format>(Format) {
    update<Format>(values, count, [&](auto value, std::size_t) {
      return combine(RedOp::prod, value, load<Format>(factor, 0));
    });
  });
}

}  // namespace gpusim::nccl
