#include "collectors/gpu/context_clock.h"

#include <algorithm>
#include <utility>

namespace nccltap {
namespace {

constexpr std::int64_t kLongestLook = 100 * kMicrosecond;
constexpr std::int64_t kTightError = 10 * kMicrosecond;
// The first record after a pause is slow, on the CPU and on the GPU.
constexpr int kAttempts = 3;
constexpr std::int64_t kShortestInterval = 50 * kMillisecond;
// A failed query says that the event was not yet visible, which is a little after it fired.
constexpr std::int64_t kVisibilityDelay = 10 * kMicrosecond;
constexpr int kRecordsPerStream = 256;

}  // namespace

gpu::Result ContextClock::prepare() {
  // Only an idle stream ends at once.
  if (driver_.retire_stream != nullptr && records_on_stream_ >= kRecordsPerStream &&
      !is_blocked()) {
    driver_.retire_stream(std::exchange(stream_, nullptr));
    records_on_stream_ = 0;
  }
  gpu::Result result = gpu::kSuccess;
  if (stream_ == nullptr) {
    result = driver_.create_stream(&stream_, gpu::kStreamNonBlocking);
  }
  if (result == gpu::kSuccess && candidate_ == nullptr) {
    result = driver_.create_event(&candidate_, 0);
  }
  return result;
}

gpu::Result ContextClock::renew() {
  due_ = host_.now() + kShortestInterval;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    if (prepare() != gpu::kSuccess) {
      // Launches can still be timed, and placed roughly.
      due_ += kSecond;
      tries_to_start_ = 0;
      return gpu::kSuccess;
    }
    if (const gpu::Result result = look_for_candidate(); result != gpu::kSuccess) {
      return result == gpu::kNotReady ? gpu::kSuccess : result;
    }
    const std::int64_t now = host_.now();
    if (current_.fit.has_anchor() && now - current_.fit.anchor_time() < kShortestInterval / 2 &&
        current_.fit.place(0).error <= kTightError) {
      break;
    }
  }
  // Anchors come quickly at first, to learn the drift, and when they are poor.
  const bool is_fresh =
      current_.fit.has_anchor() && host_.now() - current_.fit.anchor_time() < kShortestInterval;
  interval_ = std::clamp(2 * interval_, kShortestInterval, kSecond);
  const bool is_tight = is_fresh && current_.fit.place(0).error <= 2 * kTightError;
  due_ = host_.now() + (is_tight ? interval_ : std::max(interval_ / 4, kShortestInterval));
  return gpu::kSuccess;
}

gpu::Result ContextClock::look_for_candidate() {
  const bool is_new = !candidate_unfired_;
  const std::int64_t began = host_.now();
  if (is_new) {
    ++records_on_stream_;
    if (const gpu::Result result = driver_.record(candidate_, stream_); result != gpu::kSuccess) {
      return result;
    }
  }
  std::int64_t unfired = candidate_unfired_.value_or(began);
  for (std::int64_t asked = host_.now();;) {
    const gpu::Result result = driver_.query(candidate_);
    const std::int64_t answered = host_.now();
    if (result == gpu::kSuccess) {
      candidate_unfired_.reset();
      consider(Estimate::between(unfired, answered));
      return result;
    }
    unfired = std::max(unfired, asked - kVisibilityDelay);
    candidate_unfired_ = unfired;
    if (result != gpu::kNotReady || !is_new || answered - began > kLongestLook) {
      return result;
    }
    asked = answered;
  }
}

void ContextClock::consider(Estimate bracket) {
  tries_to_start_ = bracket.error <= 2 * kTightError ? 0 : std::max(tries_to_start_ - 1, 0);
  if (!current_.fit.is_improved_by(bracket)) {
    return;
  }
  float elapsed_ms = 0;
  const bool follows = current_.fit.has_anchor() &&
                       driver_.elapsed(&elapsed_ms, current_.event, candidate_) == gpu::kSuccess;
  // A second try within one renewal replaces the first, and leaves the older anchor alone.
  if (follows && bracket.time - current_.fit.anchor_time() > kShortestInterval / 2) {
    previous_.fit = current_.fit;
    std::swap(previous_.event, current_.event);
  }
  std::swap(current_.event, candidate_);
  current_.fit.add(bracket, follows ? std::optional(elapsed_ms) : std::nullopt);
}

std::optional<Estimate> ContextClock::place(gpu::Event event) const {
  const auto place_by = [&](const Anchor& anchor) -> std::optional<Estimate> {
    float elapsed_ms = 0;
    if (!anchor.fit.has_anchor() ||
        driver_.elapsed(&elapsed_ms, anchor.event, event) != gpu::kSuccess) {
      return std::nullopt;
    }
    return anchor.fit.place(elapsed_ms);
  };
  const std::optional<Estimate> estimate = place_by(current_);
  const bool is_long_before = estimate && current_.fit.anchor_time() - estimate->time > kSecond;
  if (is_long_before) [[unlikely]] {
    const std::optional<Estimate> other = place_by(previous_);
    return other && other->error < estimate->error ? other : estimate;
  }
  return estimate;
}

}  // namespace nccltap
