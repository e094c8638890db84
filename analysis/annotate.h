#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <optional>

#include "analysis/options.h"
#include "analysis/run/runs.h"
#include "model/row.h"

namespace nccltap::analysis {

// Tells a row from all others of its run, as its id need not.
struct RowPlace {
  // Global.
  int rank = 0;
  // Among its process's rows.
  std::int64_t row = 0;

  auto operator<=>(const RowPlace&) const = default;
};

// What only a view of all ranks can say of a row.
struct Annotation {
  // Added to the row's times, it gives the aligned clock. Empty if the host could not be aligned.
  std::optional<std::int64_t> clock_offset_ns;
  // Of the whole launch, like gpu_dur_ns. Empty where a member is missing or untimed, or the
  // clocks cannot tell. A long wait may be known where the short transfer after it is not.
  std::optional<std::int64_t> wait_ns;
  std::optional<std::int64_t> transfer_ns;
  std::optional<int> last_rank;
  RowPlace place;
  // The row whose arrival ended the launch's wait, if that wait is well beyond its error.
  std::optional<RowPlace> awaited;
  // The row's own, or else its place in the repeating pattern, from 0, as Result counts steps.
  std::optional<std::int64_t> step;
  // The row's communicator as Result names it, which differs from its own id only if it grew.
  std::optional<CommId> comm;
};

// The row is valid only during the call.
using RowVisitor = std::function<void(const Process&, const Row&, const Annotation&)>;

// Gives every row of the run to `visit`, on the calling thread. Each process's rows come in its
// source's order, and processes alternate in batches that move through the run's time together.
// Rewinds the sources and reads them twice; analyse() need not have run.
void annotate(const Run& run, const Options& options, const RowVisitor& visit);

}  // namespace nccltap::analysis
