#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

namespace nccltap::analysis {

// A clock that stops while its rank is held in an NCCL operation. Ranks that do the same work
// advance it equally, however long they wait, so it tells a slow rank from one that was held up.
//
// Each launch is taken to have waited for the one that ended last before it arrived. An operation
// that is still running beside it, such as an overlapped AllReduce, has not held it.
class OwnClock {
 public:
  // Its reading at the arrival. Times within `tolerance` may be in either order.
  [[nodiscard]] double advance(double arrival, double end, double tolerance) {
    std::size_t gate = count_;
    while (gate > 0 && launches_[gate - 1].earliest_end > arrival + tolerance) {
      --gate;
    }
    double reading = count_ == 0 ? 0 : launches_.front().reading;
    if (gate > 0) {
      reading = launches_[gate - 1].reading + (arrival - launches_[gate - 1].end);
    }
    const double earliest_end = end - (kMostDrift * (end - arrival));
    remember({.end = end, .earliest_end = earliest_end, .reading = reading});
    return reading;
  }

 private:
  // Lengths are by the GPU's clock and starts by the host's, so a long wait can seem to outlast the
  // start of the launch that follows it. A time server steers a clock by up to 500 ppm.
  static constexpr double kMostDrift = 1e-3;

  struct GpuInterval {
    double end = 0;
    double earliest_end = 0;
    double reading = 0;
  };

  void remember(GpuInterval launch) {
    if (count_ == launches_.size()) {
      count_ = launches_.size() / 2;
      std::copy_n(launches_.begin() + static_cast<std::ptrdiff_t>(count_), count_,
                  launches_.begin());
    }
    std::size_t place = count_++;
    for (; place > 0 && launches_[place - 1].end > launch.end; --place) {
      launches_[place] = launches_[place - 1];
    }
    launches_[place] = launch;
  }

  // Those that end last, in that order.
  std::array<GpuInterval, 32> launches_{};
  std::size_t count_ = 0;
};

}  // namespace nccltap::analysis
