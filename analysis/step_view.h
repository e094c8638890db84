#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/python_frames.h"
#include "model/vocabulary.h"

namespace nccltap::analysis {

// One step of some ranks, for drawing. Times are nanoseconds since it began, and ranks are global.
struct StepView {
  // What many launches have in common.
  struct Call {
    // Of the first of the launch's `calls`. The bytes are those of all, in the larger direction.
    Op op = Op::other;
    int calls = 1;
    std::int64_t bytes = 0;
    CommId comm = 0;
    std::optional<Site> site;
    bool is_replay = false;

    auto operator<=>(const Call&) const = default;
  };

  struct Launch {
    // An index into `calls`.
    std::size_t call = 0;
    std::int64_t seq = 0;
    double arrival = 0;
    // When the last member arrived.
    double met = 0;
    double end = 0;
    // Compute stood still for it this long, up to its end.
    double exposed = 0;
    // Empty where the members could not be matched, and `met` then means nothing.
    std::optional<int> last_rank;
    // Above 1 where a row had too many. The times are then sums, and the rest is the longest one's.
    int launches = 1;
  };

  struct Row {
    int rank = 0;
    std::vector<Launch> launches;
  };

  // A time for which the critical path stays on one rank.
  struct Leg {
    int rank = 0;
    double from = 0;
    double until = 0;
  };

  // An index into Result::findings. Empty for the typical step.
  std::optional<std::size_t> finding;
  std::int64_t step = 0;
  std::int64_t start_ns = 0;
  double length = 0;
  // The input does not say what waited for what, so exposed times are upper bounds.
  bool is_inferred = false;
  std::vector<Call> calls;
  // Ascending.
  std::vector<Row> rows;
  // In order of time. It may pass through ranks that have no row.
  std::vector<Leg> critical_path;
};

}  // namespace nccltap::analysis
