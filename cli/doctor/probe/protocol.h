#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "model/numbers.h"

// What the doctor and its probe agree on. The probe is the child process that touches CUDA and
// NCCL.
namespace nccltap::probe {

// The probe answers in lines of this prefix, a key, a space and a value. NCCL and other tools print
// to the same stream.
inline constexpr std::string_view kAnswerPrefix = "nccltap-probe: ";

// The known lengths. Each is called for this many times.
inline constexpr std::array<std::int64_t, 3> kLengths{200 * kMicrosecond, 2 * kMillisecond,
                                                      20 * kMillisecond};
inline constexpr std::size_t kRepeats = 7;

// Of two ranks in two processes, one is late by this length.
inline constexpr std::size_t kLateLengthIndex = kLengths.size() - 1;

// A call's element count tells the doctor which rows are those of a known length.
inline constexpr std::size_t kPlainCount = 1;
[[nodiscard]] constexpr std::size_t count_for_length(std::size_t index) {
  return kPlainCount + 1 + index;
}

// To test overlap, a call of this length is followed by a kernel of this length on another stream.
// The time for both tells, even where waiting for one stream also waits for the other.
inline constexpr std::int64_t kOverlapLength = 20 * kMillisecond;

// Of at least one value.
[[nodiscard]] inline std::int64_t median(std::vector<std::int64_t> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace nccltap::probe
