#include "collectors/plugin/gpu_timer_fit.h"

#include <algorithm>
#include <cstdlib>

#include "model/numbers.h"

namespace nccltap {
namespace {

// The least delay is not zero: the proxy thread polls.
constexpr std::int64_t kLeastDelay = 20 * kMicrosecond;
// Among this many callbacks, some were prompt.
constexpr int kEnoughKernels = 16;
// A thread that was descheduled reports many at once, all late. Those count as one.
constexpr std::int64_t kLeastApart = kMillisecond;

// At 100 ppm.
std::int64_t drift_between(std::int64_t one, std::int64_t other) {
  return std::abs(one - other) / 10'000;
}

}  // namespace

void GpuTimerFit::observe(std::int64_t gpu_time, std::int64_t now) {
  const std::int64_t offset = now - gpu_time;
  if (!upper_ || offset <= upper_->offset + drift_between(now, upper_->observed_at)) {
    upper_ = {.offset = offset, .observed_at = now};
  }
}

void GpuTimerFit::observe_kernel(std::int64_t gpu_start, std::int64_t not_before,
                                 std::int64_t now) {
  const std::int64_t offset = not_before - gpu_start;
  if (!lower_ || offset >= lower_->offset - drift_between(now, lower_->observed_at)) {
    lower_ = {.offset = offset, .observed_at = now};
  }
  if (recent_kernels_ > 0 && now - last_kernel_at_ < kLeastApart) {
    return;
  }
  recent_kernels_ =
      now - last_kernel_at_ < kSecond ? std::min(recent_kernels_ + 1, kEnoughKernels) : 1;
  last_kernel_at_ = now;
}

Estimate GpuTimerFit::place(std::int64_t gpu_time) const {
  const Bound upper = upper_.value_or(Bound{});
  const std::int64_t time = gpu_time + upper.offset;
  std::int64_t error = kLeastDelay + drift_between(time, upper.observed_at);
  if (lower_ && recent_kernels_ < kEnoughKernels) {
    error =
        std::max(error, upper.offset - lower_->offset + drift_between(time, lower_->observed_at));
  }
  // Coarse steps seldom change, and so cost nothing in the journal.
  return {.time = time, .error = (error + kMicrosecond - 1) / kMicrosecond * kMicrosecond};
}

}  // namespace nccltap
