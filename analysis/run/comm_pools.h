#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "analysis/result.h"
#include "analysis/run/runs.h"

namespace nccltap::analysis {

// A pool numbers the calls of its Nth communicator from N times this. No job makes as many.
inline constexpr std::int64_t kCallsOfPooled = std::int64_t{1} << 36;

// Presents a run's long-gone communicators as one for each set of ranks: a pool. The analysis then
// needs no memory for each, and can compare ranks over all of their calls.
class CommPools {
 public:
  explicit CommPools(const Run& run);

  [[nodiscard]] const Run& run() const { return run_; }

  // Gives a finding in a pool its true communicator and number, and notes what was pooled.
  void explain(Result& result) const;

 private:
  // Each pool's communicators, under the id of the first.
  std::map<CommId, std::vector<CommId>> pools_;
  std::vector<std::unique_ptr<RowSource>> sources_;
  Run run_;
};

}  // namespace nccltap::analysis
