#include "exporters/digits.h"

#include <charconv>
#include <cmath>

namespace nccltap::digits {
namespace {

constexpr int kPrecision = 6;
constexpr std::uint64_t kLeastSixDigits = 100'000;
constexpr std::uint64_t kMostSixDigits = 999'999;
// Far above the error of one multiplication.
constexpr double kNearHalf = 1e-6;

char* put_exactly(char* out, double value) {
  return std::to_chars(out, out + kRoom, value, std::chars_format::general, kPrecision).ptr;
}

}  // namespace

char* put_rounded(char* out, double value) {
  // Any real bandwidth lies within, where there is no exponent and always a fraction.
  if (!(value >= 1e-4 && value < kLeastSixDigits)) {
    return put_exactly(out, value);
  }
  std::uint64_t unit = 10;
  while (value * static_cast<double>(unit) < kLeastSixDigits) {
    unit *= 10;
  }
  const double scaled = value * static_cast<double>(unit);
  auto rounded = static_cast<std::uint64_t>(scaled);
  const double past_half = scaled - static_cast<double>(rounded) - 0.5;
  if (std::abs(past_half) < kNearHalf || rounded >= kMostSixDigits) {
    return put_exactly(out, value);
  }
  rounded += past_half > 0 ? 1 : 0;

  char* const point = put(out, rounded / unit);
  // The added unit keeps the fraction's leading zeros, and the point takes the place of its 1.
  char* end = put(point, unit + (rounded % unit));
  *point = '.';
  while (*(end - 1) == '0') {
    --end;
  }
  return end - 1 == point ? point : end;
}

}  // namespace nccltap::digits
