#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "analysis/run/clock_samples.h"
#include "analysis/run/clocks.h"

namespace nccltap::analysis {

// How two hosts' clocks differ.
struct ClockFit {
  // What to add to the second host's times to get the first's.
  ClockCurve curve;
  double error = 0;
  int samples = 0;
};

// The run on the first host's clock.
struct FitSpan {
  std::int64_t first_ns = 0;
  double duration_ns = 1;
};

// From collectives that end almost together on both. Large ones may end well apart, so their
// length is part of the error.
[[nodiscard]] std::optional<ClockFit> fit_ends(std::span<const ClockSample> first,
                                               std::span<const ClockSample> second, bool large,
                                               FitSpan span);

// From transfers in both directions: none is received before it was sent.
[[nodiscard]] std::optional<ClockFit> fit_transfers(std::span<const ClockSample> first,
                                                    std::span<const ClockSample> second,
                                                    FitSpan span);

}  // namespace nccltap::analysis
