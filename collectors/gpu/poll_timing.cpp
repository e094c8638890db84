#include "collectors/gpu/thread_events.h"
#include "collectors/gpu/timing.h"

namespace nccltap {
namespace {

class PollTiming final : public GpuTiming {
 public:
  using GpuTiming::GpuTiming;

  void stock_up(GpuContext& context) const override {
    context.stock_up(EventKind::untimed, kStockOfEvents);
  }

  bool mark_start(LaunchEntry& launch, bool is_picked, ThreadEvents& events) const override {
    if (!is_picked) {
      return events.take_end_only(launch);
    }
    return events.take_pair(launch, EventKind::untimed, journal::Watch::polled) &&
           driver().record(launch.start, launch.stream) == gpu::kSuccess;
  }

  EventKind point_kind() const override { return EventKind::untimed; }

  Estimate time_of(gpu::Event /*point*/, std::int64_t /*marked*/, Estimate bounds) const override {
    return bounds;
  }

  std::optional<Times> times_of(const LaunchEntry& /*launch*/,
                                const Bounds& bounds) const override {
    Times times{.start = bounds.start};
    if (bounds.end) {
      times.start.error += bounds.end->error;
      const std::int64_t duration = bounds.end->time - bounds.start.time;
      times.duration = duration > 2 * times.start.error ? duration : journal::kNone;
    }
    return times;
  }

  bool needs_frequent_polls() const override { return true; }
};

}  // namespace

std::unique_ptr<GpuTiming> make_poll_timing(const gpu::Driver& driver, const HostClock& /*host*/,
                                            const Config& /*config*/) {
  return std::make_unique<PollTiming>(driver);
}

}  // namespace nccltap
