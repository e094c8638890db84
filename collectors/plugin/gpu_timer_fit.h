#pragma once

#include <cstdint>
#include <optional>

#include "collectors/gpu/anchor_fit.h"

namespace nccltap {

// Relates a GPU's global timer to the host's clock. A callback comes some time after the moment
// that it reports, so the least delay seen is the best offset; drift makes it worth less with age.
class GpuTimerFit {
 public:
  // For each callback.
  void observe(std::int64_t gpu_time, std::int64_t now);
  // Once for each kernel, which cannot have started before the host asked for it.
  void observe_kernel(std::int64_t gpu_start, std::int64_t not_before, std::int64_t now);

  [[nodiscard]] Estimate place(std::int64_t gpu_time) const;

 private:
  struct Bound {
    std::int64_t offset = 0;
    std::int64_t observed_at = 0;
  };

  std::optional<Bound> upper_;
  std::optional<Bound> lower_;
  int recent_kernels_ = 0;
  std::int64_t last_kernel_at_ = 0;
};

}  // namespace nccltap
