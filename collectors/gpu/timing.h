#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "collectors/config.h"
#include "collectors/gpu/anchor_fit.h"
#include "collectors/gpu/driver.h"
#include "collectors/host_clock.h"
#include "collectors/writer/entries.h"
#include "journal/records.h"

namespace nccltap {

class GpuContext;
class ThreadEvents;

// A way to time launches. Each context is given one when it is first seen, and its users do not
// know which. The context is current in every call.
class GpuTiming {
 public:
  // What polling alone shows of a launch.
  struct Bounds {
    // When its start was marked.
    std::int64_t marked = 0;
    Estimate start;
    std::optional<Estimate> end;
  };
  struct Times {
    Estimate start;
    // journal::kNone where it cannot be told.
    std::int64_t duration = 0;
  };

  explicit GpuTiming(const gpu::Driver& driver) : driver_(driver) {}
  GpuTiming(const GpuTiming&) = delete;
  GpuTiming& operator=(const GpuTiming&) = delete;
  virtual ~GpuTiming() = default;

  // Makes the events that a new context begins with.
  virtual void stock_up(GpuContext& context) const = 0;

  // For the job's threads, around NCCL's launch. These must not lock, allocate or wait, and give
  // false if they fail. The first sets the launch's events and its `watch`; `is_picked` is
  // sampling's choice.
  [[nodiscard]] virtual bool mark_start(LaunchEntry& launch, bool is_picked,
                                        ThreadEvents& events) const = 0;
  [[nodiscard]] virtual bool mark_end(const LaunchEntry& launch) const {
    return driver_.record(launch.end, launch.stream) == gpu::kSuccess;
  }
  // Of the event that marks a fork or a join.
  [[nodiscard]] virtual EventKind point_kind() const = 0;

  // The rest is for the timer. gpu::kNotReady until the stream has passed that mark.
  [[nodiscard]] virtual gpu::Result poll(gpu::Event mark) const { return driver_.query(mark); }
  // Of a launch with a start mark that has been passed. Nothing if its times cannot be had.
  [[nodiscard]] virtual std::optional<Times> times_of(const LaunchEntry& launch,
                                                      const Bounds& bounds) const = 0;
  // Of a fork or join that was marked then, and has been passed within those bounds.
  [[nodiscard]] virtual Estimate time_of(gpu::Event point, std::int64_t marked,
                                         Estimate bounds) const = 0;
  // Whether its precision is that of the polls.
  [[nodiscard]] virtual bool needs_frequent_polls() const { return false; }
  // For one that reads a clock of the GPU's: after each round of polls, and in a context without
  // launches for as long as it is calibrating. Returns the driver's error, if any.
  [[nodiscard]] virtual gpu::Result calibrate(bool /*has_launches*/) { return gpu::kSuccess; }
  [[nodiscard]] virtual bool is_calibrating() const { return false; }

 protected:
  [[nodiscard]] const gpu::Driver& driver() const { return driver_; }

  // Enough for 4,096 launches between two looks of the timer. A deeper queue makes more.
  static constexpr std::uint32_t kStockOfEvents = 8192;

 private:
  const gpu::Driver& driver_;
};

using GpuTimingMaker = std::unique_ptr<GpuTiming> (*)(const gpu::Driver&, const HostClock&,
                                                      const Config&);

// Timed events, placed on the host's clock by anchors.
[[nodiscard]] std::unique_ptr<GpuTiming> make_event_timing(const gpu::Driver& driver,
                                                           const HostClock& host,
                                                           const Config& config);
// Events without timestamps, which leave a shared hardware queue free to overlap.
[[nodiscard]] std::unique_ptr<GpuTiming> make_poll_timing(const gpu::Driver& driver,
                                                          const HostClock& host,
                                                          const Config& config);

}  // namespace nccltap
