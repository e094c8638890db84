#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "importers/kineto/trace.h"

namespace nccltap::importers {

// One rank's kernels on one communicator, in order.
using KernelSeries = std::span<TracedKernel* const>;

// Finds `shift` such that lane[i] and reference[i + shift] are one operation, though the two
// profiles began at different operations and the two clocks differ. Nothing unless the evidence
// singles one out.
[[nodiscard]] std::optional<std::ptrdiff_t> align_lanes(KernelSeries reference, KernelSeries lane);

// Whether nothing that is known of the two kernels differs.
[[nodiscard]] bool could_be_one_operation(const TracedKernel& one, const TracedKernel& other);

// Whether both profiles cover the same numbered steps with the same operations in each. This can
// pair kernels that need not overlap in time, such as a send and its receive.
[[nodiscard]] bool cover_the_same_steps(KernelSeries one, KernelSeries other);

}  // namespace nccltap::importers
