#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "exporters/merged/selection.h"
#include "model/row_copy.h"

namespace nccltap {

struct KeptRow {
  KeptRow(const Process& owner, const Row& row) : process(&owner), copy(row) {}

  const Process* process;
  RowCopy copy;
  analysis::Annotation annotation;
  Interval interval;
  std::int64_t distance_ns = 0;
  std::size_t place = 0;
};

// Of a stream of rows, the few that are nearest to one moment. Rows at the same distance stay or
// go together, so a launch is not cut in two, unless the nearest alone are too many.
class NearestRows {
 public:
  NearestRows(std::int64_t moment_ns, std::size_t capacity)
      : moment_ns_(moment_ns), capacity_(capacity) {}

  void offer(const Process& process, const Row& row, const analysis::Annotation& annotation);

  // In the order in which they were offered.
  [[nodiscard]] std::vector<std::unique_ptr<KeptRow>> take() &&;

 private:
  std::int64_t moment_ns_;
  std::size_t capacity_;
  std::size_t offered_ = 0;
  // The least distance at which a row was given up.
  std::int64_t horizon_ns_ = std::numeric_limits<std::int64_t>::max();
  // The farthest is on top.
  std::vector<std::unique_ptr<KeptRow>> heap_;
};

}  // namespace nccltap
