#include "importers/kineto/alignment.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <vector>

#include "model/numbers.h"
#include "model/optionals.h"

namespace nccltap::importers {
namespace {

// How many operations apart two profiles may begin, from their starts or from equal clock readings.
constexpr std::ptrdiff_t kWidestShift = 512;
// The profiler's own error in placing a kernel, and the drift of two hosts: 1 in 10,000.
constexpr std::int64_t kPlacementErrorNs = 20 * kMicrosecond;
constexpr std::int64_t kDriftDivisor = 10'000;

// No rank can finish one of these before all have started it.
bool needs_all_ranks(Op op) {
  return op == Op::all_reduce || op == Op::all_gather || op == Op::reduce_scatter ||
         op == Op::all_to_all;
}

std::int64_t median(std::vector<std::int64_t>& values) {
  const auto middle = values.begin() + (std::ssize(values) / 2);
  std::ranges::nth_element(values, middle);
  return *middle;
}

struct Fit {
  std::ptrdiff_t shift = 0;
  std::ptrdiff_t pairs = 0;
  // How far the lane's clock would be off, and how much the ends then scatter.
  std::int64_t offset_ns = 0;
  std::int64_t scatter_ns = 0;
  bool steps_agree = false;
};

// The clock offsets under which every pair so far overlaps in time.
class PossibleOffsets {
 public:
  bool admit(const TracedKernel& reference, const TracedKernel& kernel) {
    const std::int64_t elapsed = latest_ns_ ? std::abs(kernel.start_ns - *latest_ns_) : 0;
    const std::int64_t drift = elapsed / kDriftDivisor;
    const std::int64_t least = reference.start_ns - kernel.end_ns - kPlacementErrorNs;
    const std::int64_t most = reference.end_ns - kernel.start_ns + kPlacementErrorNs;
    least_ = latest_ns_ ? std::max(least_ - drift, least) : least;
    most_ = latest_ns_ ? std::min(most_ + drift, most) : most;
    latest_ns_ = kernel.start_ns;
    return least_ <= most_;
  }

 private:
  std::int64_t least_ = 0;
  std::int64_t most_ = 0;
  std::optional<std::int64_t> latest_ns_;
};

std::optional<Fit> try_shift(KernelSeries reference, KernelSeries lane, std::ptrdiff_t shift) {
  const std::ptrdiff_t first = std::max<std::ptrdiff_t>(0, -shift);
  const std::ptrdiff_t end = std::min(std::ssize(lane), std::ssize(reference) - shift);
  // A few operations fit anywhere.
  if (2 * (end - first) < std::min(std::ssize(lane), std::ssize(reference))) {
    return std::nullopt;
  }
  Fit fit{.shift = shift, .pairs = end - first};
  PossibleOffsets offsets;
  std::vector<std::int64_t> differences;
  bool steps_differ = false;
  for (std::ptrdiff_t index = first; index < end; ++index) {
    const TracedKernel& kernel = *lane[static_cast<std::size_t>(index)];
    const TracedKernel& match = *reference[static_cast<std::size_t>(index + shift)];
    if (!could_be_one_operation(kernel, match)) {
      return std::nullopt;
    }
    steps_differ = steps_differ || known_to_differ(kernel.step, match.step);
    fit.steps_agree = !steps_differ && (fit.steps_agree || (kernel.step && match.step));
    if (needs_all_ranks(kernel.op)) {
      if (!offsets.admit(match, kernel)) {
        return std::nullopt;
      }
      differences.push_back(match.end_ns - kernel.end_ns);
    }
  }
  if (differences.empty()) {
    return std::nullopt;
  }
  fit.offset_ns = median(differences);
  for (std::int64_t& difference : differences) {
    difference = std::abs(difference - fit.offset_ns);
  }
  fit.scatter_ns = median(differences);
  return fit;
}

std::ptrdiff_t count_before(KernelSeries lane, const TracedKernel& moment) {
  return std::ranges::count_if(
      lane, [&](const TracedKernel* kernel) { return kernel->start_ns < moment.start_ns; });
}

std::vector<Fit> possible_fits(KernelSeries reference, KernelSeries lane) {
  const std::ptrdiff_t by_clock =
      count_before(reference, *lane.front()) - count_before(lane, *reference.front());
  std::vector<Fit> fits;
  for (std::ptrdiff_t shift = 1 - std::ssize(lane); shift < std::ssize(reference); ++shift) {
    if (std::min(std::abs(shift), std::abs(shift - by_clock)) > kWidestShift) {
      continue;
    }
    if (const std::optional<Fit> fit = try_shift(reference, lane, shift)) {
      fits.push_back(*fit);
    }
  }
  return fits;
}

// Of the fits with enough pairs for it to mean something.
std::optional<std::int64_t> least_scatter_of(const std::vector<Fit>& fits) {
  constexpr std::ptrdiff_t kEnoughPairs = 4;
  std::optional<std::int64_t> least;
  for (const Fit& fit : fits) {
    if (fit.pairs >= kEnoughPairs) {
      least = std::min(least.value_or(fit.scatter_ns), fit.scatter_ns);
    }
  }
  return least;
}

// A job that repeats itself also fits a whole step off. Then the steps' numbers differ, or the ends
// scatter as the steps' lengths do, or the clocks would be much further apart. Where these signs
// contradict each other, no fit is taken.
std::optional<std::ptrdiff_t> single_out(std::vector<Fit> fits) {
  constexpr std::int64_t kClearly = 4;
  const std::optional<std::int64_t> least_scatter = least_scatter_of(fits);
  const auto scatters_more = [&](const Fit& fit, std::int64_t times) {
    return least_scatter && (fit.scatter_ns / times) - kMicrosecond > *least_scatter;
  };
  const bool steps_tell = std::ranges::any_of(fits, &Fit::steps_agree);
  std::erase_if(fits, [&](const Fit& fit) {
    return scatters_more(fit, kClearly) || fit.steps_agree != steps_tell;
  });
  if (fits.empty()) {
    return std::nullopt;
  }
  std::ranges::sort(fits, {}, [](const Fit& fit) { return std::abs(fit.offset_ns); });
  const Fit& best = fits.front();
  const bool has_rival =
      fits.size() > 1 && (scatters_more(best, 2) ||
                          std::abs(best.offset_ns) >= std::abs(fits[1].offset_ns) / kClearly);
  // Profiles of different times fit too, if the clocks may be any distance apart.
  const bool is_believable = steps_tell || std::abs(best.offset_ns) < kSecond;
  return is_believable && !has_rival ? std::optional(best.shift) : std::nullopt;
}

}  // namespace

std::optional<std::ptrdiff_t> align_lanes(KernelSeries reference, KernelSeries lane) {
  if (reference.empty() || lane.empty()) {
    return std::nullopt;
  }
  if (std::ranges::none_of(lane, needs_all_ranks, &TracedKernel::op)) {
    return cover_the_same_steps(reference, lane) ? std::optional<std::ptrdiff_t>(0) : std::nullopt;
  }
  return single_out(possible_fits(reference, lane));
}

bool could_be_one_operation(const TracedKernel& one, const TracedKernel& other) {
  const bool are_transfers = one.kind == Kind::p2p && other.kind == Kind::p2p;
  return (one.op == other.op || are_transfers) &&
         !known_to_differ(one.sizes.dtype, other.sizes.dtype) &&
         !known_to_differ(one.sizes.agreed_elements(one.op),
                          other.sizes.agreed_elements(other.op)) &&
         !known_to_differ(one.group_size, other.group_size);
}

bool cover_the_same_steps(KernelSeries one, KernelSeries other) {
  return std::ranges::equal(one, other, [](const TracedKernel* left, const TracedKernel* right) {
    return left->step && left->step == right->step && could_be_one_operation(*left, *right);
  });
}

}  // namespace nccltap::importers
