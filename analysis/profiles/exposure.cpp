#include "analysis/profiles/exposure.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis {
namespace {

// When one GPU was computing.
class ComputeTime {
 public:
  // In order of start.
  void add(const ProfiledKernel& kernel) {
    if (!stretches_.empty() && kernel.start_ns <= stretches_.back().end_ns) {
      stretches_.back().end_ns = std::max(stretches_.back().end_ns, kernel.end_ns);
    } else {
      stretches_.push_back({kernel.start_ns, kernel.end_ns, before(kernel.start_ns)});
    }
  }

  [[nodiscard]] std::int64_t idle_between(std::int64_t start_ns, std::int64_t end_ns) const {
    return (end_ns - start_ns) - (before(end_ns) - before(start_ns));
  }

 private:
  struct BusyInterval {
    std::int64_t start_ns = 0;
    std::int64_t end_ns = 0;
    std::int64_t computed_before_ns = 0;
  };

  [[nodiscard]] std::int64_t before(std::int64_t time_ns) const {
    const auto next = std::ranges::upper_bound(stretches_, time_ns, {}, &BusyInterval::start_ns);
    if (next == stretches_.begin()) {
      return 0;
    }
    const BusyInterval& last = *std::prev(next);
    return last.computed_before_ns + (std::min(time_ns, last.end_ns) - last.start_ns);
  }

  std::vector<BusyInterval> stretches_;
};

}  // namespace

void Exposure::add(const Exposure& other) {
  add_to(kernel_ns, other.kernel_ns);
  add_to(exposed_ns, other.exposed_ns);
  add_to(busy_once_ns, other.busy_once_ns);
  add_to(exposed_once_ns, other.exposed_once_ns);
}

std::vector<Exposure> measure_exposure(const Profile& profile) {
  std::map<int, ComputeTime> computing;
  for (const ProfiledKernel& kernel : profile.compute_kernels) {
    computing[kernel.device].add(kernel);
  }
  std::map<int, std::int64_t> counted_until;
  std::vector<Exposure> exposures;
  for (const NcclKernel& kernel : profile.nccl_kernels) {
    const ComputeTime& compute = computing[kernel.device];
    std::int64_t& counted_ns =
        counted_until.try_emplace(kernel.device, kernel.start_ns).first->second;
    const std::int64_t from_ns = std::clamp(counted_ns, kernel.start_ns, kernel.end_ns);
    counted_ns = std::max(counted_ns, kernel.end_ns);
    exposures.push_back({.kernel_ns = kernel.end_ns - kernel.start_ns,
                         .exposed_ns = compute.idle_between(kernel.start_ns, kernel.end_ns),
                         .busy_once_ns = kernel.end_ns - from_ns,
                         .exposed_once_ns = compute.idle_between(from_ns, kernel.end_ns)});
  }
  return exposures;
}

}  // namespace nccltap::analysis
