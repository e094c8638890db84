#pragma once

#include <cstdint>
#include <optional>
#include <set>

#include "analysis/annotate.h"
#include "console/values.h"
#include "exporters/merged_columns.h"
#include "system/words.h"

namespace nccltap {

// The part of a run that the user asked for. What is empty does not restrict.
struct Selection {
  NumberSet ranks;
  NumberSet steps;
  // Names, or the beginnings of ids.
  Words communicators;
  // Since the run's first operation.
  std::optional<std::int64_t> from_ns;
  std::optional<std::int64_t> to_ns;

  [[nodiscard]] bool has_times() const { return from_ns || to_ns; }
  [[nodiscard]] bool splits_ranks() const {
    return !steps.empty() || !communicators.empty() || has_times();
  }
  [[nodiscard]] bool has_a_rank_of(const Process& process) const;
};

struct Interval {
  std::int64_t start_ns = 0;
  std::int64_t end_ns = 0;
};

// When the row's launch was on the GPU, or failing that its call on the host, on the aligned clock.
// An unfinished one lasts until its process's last heartbeat.
[[nodiscard]] std::optional<Interval> interval_of(const Process& process, const Row& row,
                                                  const analysis::Annotation& annotation);

[[nodiscard]] MergedColumns columns_of(const analysis::Annotation& annotation);

// A selection, applied to one run.
class RowFilter {
 public:
  // Times count from `start_ns`. Throws UsageError for a communicator that the run does not have.
  RowFilter(const Selection& selection, const analysis::Run& run, std::int64_t start_ns);

  [[nodiscard]] bool passes(const Process& process, const Row& row,
                            const analysis::Annotation& annotation) const;

 private:
  [[nodiscard]] bool is_in_time(const std::optional<Interval>& interval) const;

  const Selection& selection_;
  std::set<CommId> communicators_;
  std::int64_t start_ns_;
};

// Gives `visit` every row of the run, with a progress bar.
void visit_rows(const analysis::Run& run, const analysis::RowVisitor& visit);

}  // namespace nccltap
