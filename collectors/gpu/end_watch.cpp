#include "collectors/gpu/thread_events.h"
#include "collectors/gpu/timing.h"

namespace nccltap {
namespace {

class EndWatch final : public GpuTiming {
 public:
  using GpuTiming::GpuTiming;

  void stock_up(GpuContext& context) const override {
    context.stock_up(EventKind::untimed, kStockOfEvents);
  }

  bool mark_start(LaunchEntry& launch, bool /*is_picked*/, ThreadEvents& events) const override {
    return events.take_end_only(launch);
  }

  std::optional<Times> times_of(const LaunchEntry& /*launch*/,
                                const Bounds& /*bounds*/) const override {
    return std::nullopt;
  }
};

}  // namespace

std::unique_ptr<GpuTiming> make_end_watch(const gpu::Driver& driver, const HostClock& /*host*/,
                                          const Config& /*config*/) {
  return std::make_unique<EndWatch>(driver);
}

}  // namespace nccltap
