#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "analysis/entry_maker.h"
#include "analysis/study.h"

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
  explicit WaitHistory(const Study& study) : study_(study), ranks_(study.layout.ranks.size()) {}

  // Different ranks may come at once.
  void add_launches(std::span<const RowContext> launches);

  // Ranks load and compile at their own pace, so start-up counts only where nothing followed it.
  // Nothing if no call has ended.
  [[nodiscard]] std::optional<LongestWait> longest() const;

 private:
  struct alignas(64) RankHistory {
    LongestWait in_start_up;
    LongestWait afterwards;
    bool is_past_start_up = false;
    int gaps = -1;
    double last_call = 0;
    double last_end = 0;
  };

  const Study& study_;
  std::vector<RankHistory> ranks_;
};

}  // namespace nccltap::analysis
