#pragma once

#include <limits>
#include <mutex>
#include <optional>
#include <vector>

#include "analysis/match/entry.h"
#include "analysis/run/scanned_job.h"

namespace nccltap::analysis {

// Finds the operations that ended on other ranks, that could not have without a rank, and that
// come after the end of that rank's record. The rank outlived its file.
class MissedCalls {
 public:
  explicit MissedCalls(const ScannedJob& job) : job_(job), spans_(job.layout.ranks.size()) {}

  // Different communicators may come at once.
  void add(const Match& match);

  // From the end of the first such operation to that of the last. Nothing if there is none.
  [[nodiscard]] std::optional<double> span_ns(int rank) const;

 private:
  struct Span {
    double first = std::numeric_limits<double>::infinity();
    double last = -std::numeric_limits<double>::infinity();
  };

  void add_if_missed(int endpoint, const Reach& reach, const Entry& ended);

  const ScannedJob& job_;
  std::mutex mutex_;
  std::vector<Span> spans_;
};

}  // namespace nccltap::analysis
