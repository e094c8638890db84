#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/match/entry_maker.h"
#include "analysis/run/scanned_job.h"

namespace nccltap::analysis {

// The longest that any operation took which did end.
struct LongestWait {
  // From its start on the GPU.
  double running_ns = 0;
  // From its call, or from the end of the launch before it if that was later.
  double pending_ns = 0;
};

// What an unfinished operation is measured against once the job has ended.
class WaitHistory {
 public:
  explicit WaitHistory(const ScannedJob& job) : job_(job), ranks_(job.layout.ranks.size()) {}

  // Different ranks may come at once.
  void add_launch(const RowContext& context);

  // Ranks load and compile at their own pace, so start-up counts only where nothing followed it.
  // Nothing if no call has ended.
  [[nodiscard]] std::optional<LongestWait> longest() const;

 private:
  struct RankHistory {
    LongestWait in_start_up;
    LongestWait afterwards;
    bool is_past_start_up = false;
    int gaps = -1;
    double last_call = 0;
    double last_end = 0;
  };

  const ScannedJob& job_;
  std::vector<RankHistory> ranks_;
};

}  // namespace nccltap::analysis
