#pragma once

#include <cstdint>
#include <deque>
#include <optional>

namespace nccltap {

// A time on the host, and how far off it may be either way.
struct Estimate {
  std::int64_t time = 0;
  std::int64_t error = 0;

  [[nodiscard]] std::int64_t latest() const { return time + error; }

  [[nodiscard]] static Estimate between(std::int64_t earliest, std::int64_t at_latest) {
    const std::int64_t half = (at_latest - earliest + 1) / 2;
    return {.time = earliest + half, .error = half > 0 ? half : 0};
  }
};

// Relates a GPU's clock to the host's through anchors: events whose host time was bracketed.
// A value of this class belongs to its newest anchor.
class AnchorFit {
 public:
  [[nodiscard]] bool has_anchor() const { return !history_.empty(); }
  [[nodiscard]] std::int64_t anchor_time() const { return history_.back().host.time; }

  // Whether it is tighter than what the newest anchor can say of that moment.
  [[nodiscard]] bool is_improved_by(Estimate bracket) const;

  // `elapsed_ms` is the driver's time from the newest anchor so far to this one.
  void add(Estimate bracket, std::optional<float> elapsed_ms);

  // The host time of an event that the driver puts `elapsed_ms` after the newest anchor.
  [[nodiscard]] Estimate place(float elapsed_ms) const;

 private:
  struct Anchor {
    Estimate host;
    double gpu_ns = 0;
    // All that float32 has lost on the way to it.
    double gpu_error_ns = 0;
  };

  void fit_rate();

  std::deque<Anchor> history_;
  double host_per_gpu_ = 1;
  double rate_error_ = kUnknownRateError;

  static constexpr double kUnknownRateError = 100e-6;
};

[[nodiscard]] std::int64_t to_ns(float milliseconds);

}  // namespace nccltap
