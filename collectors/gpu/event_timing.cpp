#include <algorithm>
#include <cstdlib>

#include "collectors/gpu/context_clock.h"
#include "collectors/gpu/thread_events.h"
#include "collectors/gpu/timing.h"

namespace nccltap {
namespace {

// Polling gives hard bounds. An anchor's estimate is used where it lies within them.
Estimate reconcile(std::optional<Estimate> anchored, std::int64_t earliest,
                   std::int64_t at_latest) {
  const Estimate bounded = Estimate::between(earliest, std::max(earliest, at_latest));
  if (!anchored || anchored->error > bounded.error) {
    return bounded;
  }
  const std::int64_t time = std::clamp(anchored->time, earliest, std::max(earliest, at_latest));
  return {.time = time, .error = std::max(anchored->error, std::abs(time - anchored->time))};
}

class EventTiming final : public GpuTiming {
 public:
  EventTiming(const gpu::Driver& driver, const HostClock& host, const Config& config)
      : GpuTiming(driver), host_(host), config_(config), clock_(driver, host) {}

  void stock_up(GpuContext& context) const override {
    const bool samples = config_.sample_shift > 0 || config_.sample_automatically ||
                         config_.timing == TimingMode::kernel;
    // However sparse the sampling, a whole stretch may be in flight, with its forks and joins.
    context.stock_up(EventKind::timed, kStockOfEvents / (config_.sample_shift > 0 ? 2 : 1));
    context.stock_up(EventKind::untimed, samples ? kStockOfEvents / 2 : 0);
  }

  bool mark_start(LaunchEntry& launch, bool is_picked, ThreadEvents& events) const override {
    if (!is_picked) {
      return events.take_end_only(launch);
    }
    return events.take_pair(launch, EventKind::timed, journal::Watch::timed) &&
           driver().record(launch.start, launch.stream) == gpu::kSuccess;
  }

  EventKind point_kind() const override { return EventKind::timed; }

  Estimate time_of(gpu::Event point, std::int64_t marked, Estimate bounds) const override {
    // Any error of the clock's is in the launch's times too.
    return {.time = reconcile(clock_.place(point), marked, bounds.latest()).time};
  }

  std::optional<Times> times_of(const LaunchEntry& launch, const Bounds& bounds) const override {
    if (!launch.context->is_usable()) {
      return std::nullopt;
    }
    std::int64_t duration = 0;
    std::int64_t at_latest = bounds.start.latest();
    if (bounds.end) {
      float elapsed_ms = 0;
      if (driver().elapsed(&elapsed_ms, launch.start, launch.end) != gpu::kSuccess) {
        return std::nullopt;
      }
      duration = std::max<std::int64_t>(to_ns(elapsed_ms), 0);
      at_latest = std::min(at_latest, bounds.end->latest() - duration);
    }
    return Times{reconcile(clock_.place(launch.start), bounds.marked, at_latest), duration};
  }

  gpu::Result calibrate(bool has_launches) override {
    // An anchor that was held up gets its best chance when the last launch has just ended.
    const bool wants_anchor = clock_.is_due(host_.now()) || clock_.is_starting() ||
                              (clock_.is_blocked() && !has_launches);
    return wants_anchor ? clock_.renew() : gpu::kSuccess;
  }

  bool is_calibrating() const override { return clock_.is_starting(); }

 private:
  const HostClock& host_;
  const Config& config_;
  // The timer writes it, and the job's threads read the rest.
  alignas(kCacheLine) ContextClock clock_;
};

}  // namespace

std::unique_ptr<GpuTiming> make_event_timing(const gpu::Driver& driver, const HostClock& host,
                                             const Config& config) {
  return std::make_unique<EventTiming>(driver, host, config);
}

}  // namespace nccltap
