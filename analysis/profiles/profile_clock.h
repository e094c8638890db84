#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "model/numbers.h"

namespace nccltap::analysis {

// How far a profiler's time and ours may be apart for the same moment, once the clocks are fitted.
inline constexpr std::int64_t kProfileTolerance = 50 * kMicrosecond;

// What to add to a time on one clock to get another. It follows drift, and ignores stray samples.
class ProfileClock {
 public:
  struct Sample {
    std::int64_t time_ns = 0;
    std::int64_t offset_ns = 0;
  };

  // With no samples, the clocks are the same.
  explicit ProfileClock(std::vector<Sample> samples = {});

  [[nodiscard]] std::int64_t offset_at(std::int64_t time_ns) const;
  [[nodiscard]] std::int64_t convert(std::int64_t time_ns) const;
  // Three quarters of the samples are this near to the fit.
  [[nodiscard]] std::int64_t scatter_ns() const { return scatter_ns_; }

 private:
  std::vector<Sample> knots_;
  std::int64_t scatter_ns_ = 0;
};

// A moment in our record, and how far it may be off.
struct RecordedTime {
  std::int64_t time_ns = 0;
  std::int64_t slack_ns = 0;
};

// Finds where a profile's moments lie among ours by their rhythm alone, whatever the clocks say.
// Both are sorted. Nothing if no place fits, or several do.
[[nodiscard]] std::optional<ProfileClock> find_by_rhythm(std::span<const std::int64_t> profiled,
                                                         std::span<const RecordedTime> recorded);

}  // namespace nccltap::analysis
