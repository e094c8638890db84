#pragma once

#include <cstdint>
#include <span>

#include "importers/flight_recorder/dump.h"

// Whether the ranks of an all-to-all send what their peers expect. A dump has only each rank's
// totals, unless the call was given a tensor for each peer.
namespace nccltap::importers {

// From the elements of each tensor. Keeping them all would take the square of the group's size, so
// each is weighted by its sender and its receiver: over the group, the sums then agree if every
// pair does.
[[nodiscard]] SplitDigests digest_splits(std::span<const std::int64_t> sent,
                                         std::span<const std::int64_t> expected);

// Sets `splits_differ` in each group's first such all-to-all that all members' dumps hold.
void mark_unmatched_splits(std::span<FlightDump> dumps);

}  // namespace nccltap::importers
