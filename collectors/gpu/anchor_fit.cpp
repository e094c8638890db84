#include "collectors/gpu/anchor_fit.h"

#include <cmath>
#include <cstdlib>
#include <limits>

namespace nccltap {
namespace {

// Long enough to average the brackets' error away, short enough to follow the GPU's temperature.
constexpr std::size_t kHistory = 32;
constexpr double kRateWander = 1e-6;
// Beyond this, one of the clocks has jumped.
constexpr double kLargestDrift = 0.02;
constexpr std::int64_t kEventResolution = 500;

double rounding_of(double ns) {
  return std::abs(ns) * std::numeric_limits<float>::epsilon();
}

}  // namespace

std::int64_t to_ns(float milliseconds) {
  return std::llround(static_cast<double>(milliseconds) * 1e6);
}

bool AnchorFit::is_improved_by(Estimate bracket) const {
  if (history_.empty()) {
    return true;
  }
  const Estimate& newest = history_.back().host;
  const auto age = static_cast<double>(bracket.time - newest.time);
  return static_cast<double>(bracket.error) <=
         static_cast<double>(newest.error) + (age * rate_error_) + rounding_of(age);
}

void AnchorFit::add(Estimate bracket, std::optional<float> elapsed_ms) {
  Anchor anchor{.host = bracket};
  if (history_.empty() || !elapsed_ms) {
    history_.clear();
  } else {
    const Anchor newest = history_.back();
    const auto elapsed = static_cast<double>(to_ns(*elapsed_ms));
    anchor.gpu_ns = newest.gpu_ns + elapsed;
    anchor.gpu_error_ns = newest.gpu_error_ns + rounding_of(elapsed);

    const Estimate expected = place(*elapsed_ms);
    const std::int64_t surprise = std::abs(expected.time - bracket.time);
    if (surprise > expected.error + bracket.error) {
      // The old rate is wrong. The last step gives a new one, unless it was a jump.
      history_.clear();
      host_per_gpu_ = 1;
      rate_error_ = kUnknownRateError;
      if (static_cast<double>(surprise) < kLargestDrift * elapsed) {
        history_.push_back(newest);
      }
    }
  }
  history_.push_back(anchor);
  if (history_.size() > kHistory) {
    history_.pop_front();
  }
  fit_rate();
}

// From the older anchor that bounds the rate best.
void AnchorFit::fit_rate() {
  const Anchor& newest = history_.back();
  double best_error = std::numeric_limits<double>::infinity();
  double best_rate = 1;
  for (const Anchor& older : history_) {
    const double span = newest.gpu_ns - older.gpu_ns;
    const double slack = static_cast<double>(newest.host.error + older.host.error) +
                         newest.gpu_error_ns - older.gpu_error_ns;
    if (span > 0 && slack / span < best_error) {
      best_error = slack / span;
      best_rate = static_cast<double>(newest.host.time - older.host.time) / span;
    }
  }
  const bool is_surely_drifting = std::abs(best_rate - 1) > best_error + kUnknownRateError;
  if (best_error < kUnknownRateError || is_surely_drifting) {
    host_per_gpu_ = best_rate;
    rate_error_ = best_error + kRateWander;
  }
}

Estimate AnchorFit::place(float elapsed_ms) const {
  const Estimate& anchor = history_.back().host;
  const auto elapsed = static_cast<double>(to_ns(elapsed_ms));
  const double drift = (std::abs(elapsed) * rate_error_) + rounding_of(elapsed);
  return {.time = anchor.time + std::llround(elapsed * host_per_gpu_),
          .error = anchor.error + kEventResolution + std::llround(drift)};
}

}  // namespace nccltap
