#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "analysis/options.h"
#include "analysis/result.h"
#include "analysis/run/runs.h"
#include "cli/watch/followed_journal.h"

namespace nccltap::cli {

// The findings to show for a hang. Who is at fault in a deadlock or a mismatch depends on the
// pattern of earlier calls, so there the digests are not enough.
class LiveFindings {
 public:
  // It reads the whole journals again, once for a hang, if they are no larger than that.
  explicit LiveFindings(std::int64_t most_bytes) : most_bytes_(most_bytes) {}

  // `result` is that of the digests, and `journals` are the run's, in its order.
  [[nodiscard]] std::vector<analysis::Finding> of(const analysis::Result& result,
                                                  const analysis::Options& options,
                                                  const analysis::Run& run,
                                                  std::span<FollowedJournal* const> journals);
  // The hang is over, or has changed.
  void forget() { from_history_.clear(); }

 private:
  std::int64_t most_bytes_;
  std::vector<analysis::Finding> from_history_;
};

}  // namespace nccltap::cli
