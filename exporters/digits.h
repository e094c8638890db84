#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

// Numbers as decimal text. Through std::to_chars, timestamps and bandwidths would be the largest
// cost of an export.
namespace nccltap::digits {

static_assert(std::endian::native == std::endian::little, "the first digit is the lowest byte");

// Writing one number may touch this many bytes, whatever the number's length.
inline constexpr std::size_t kRoom = 24;
inline constexpr std::uint64_t kNinthPlace = 100'000'000;
inline constexpr std::uint64_t kZeros = 0x3030'3030'3030'3030;

// A digit in each byte. Each step halves all of the word's parts at once, dividing by 100 or 10
// with a multiplication and a shift.
[[nodiscard]] constexpr std::uint64_t spread(std::uint64_t eight_digits) {
  const std::uint64_t fours = (eight_digits / 10'000) | ((eight_digits % 10'000) << 32);
  const std::uint64_t hundreds = ((fours * 10'486) >> 20) & 0x7f'0000'007f;
  const std::uint64_t twos = hundreds | ((fours - (hundreds * 100)) << 16);
  const std::uint64_t tens = ((twos * 103) >> 10) & 0x000f'000f'000f'000f;
  return tens | ((twos - (tens * 10)) << 8);
}

inline char* put_eight(char* out, std::uint64_t value) {
  const std::uint64_t text = spread(value) | kZeros;
  std::memcpy(out, &text, sizeof text);
  return out + sizeof text;
}

inline char* put_up_to_eight(char* out, std::uint64_t value) {
  const std::uint64_t digits = spread(value);
  // The last digit stays even if it is a zero.
  const int leading_zeros = std::countr_zero(digits | (std::uint64_t{1} << 56)) / 8;
  const std::uint64_t text = (digits | kZeros) >> (8 * leading_zeros);
  std::memcpy(out, &text, sizeof text);
  return out + sizeof text - leading_zeros;
}

inline char* put_unsigned(char* out, std::uint64_t value) {
  if (value < kNinthPlace) {
    return put_up_to_eight(out, value);
  }
  const std::uint64_t high = value / kNinthPlace;
  if (high < kNinthPlace) {
    out = put_up_to_eight(out, high);
  } else {
    out = put_eight(put_up_to_eight(out, high / kNinthPlace), high % kNinthPlace);
  }
  return put_eight(out, value % kNinthPlace);
}

// Returns the end of the text.
template <typename Integer>
char* put(char* out, Integer value) {
  auto magnitude = static_cast<std::uint64_t>(value);
  if constexpr (std::is_signed_v<Integer>) {
    if (value < 0) {
      *out++ = '-';
      magnitude = 0 - magnitude;
    }
  }
  return put_unsigned(out, magnitude);
}

// As printf's %.6g does in the C locale.
char* put_rounded(char* out, double value);

}  // namespace nccltap::digits
