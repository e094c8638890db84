#pragma once

#include <optional>
#include <vector>

#include "analysis/match/entry_maker.h"
#include "analysis/tables/operation_table.h"

namespace nccltap::analysis {

// Counts the calls of the start-up again, since only the second pass knows where it ends.
class StartUpMeter {
 public:
  explicit StartUpMeter(ScannedJob& job) : job_(job), workers_(job.workers) {}

  // For each row of the warm-up. Different ranks may come at once.
  void add(int worker, const Row& row, const RowContext& context);
  // Nothing, if the record never got further.
  [[nodiscard]] StartUp finish(const Coverage& coverage) const;

 private:
  struct Seen {
    std::map<const OperationTally*, OperationTally> parts;
    std::optional<double> end;
  };

  ScannedJob& job_;
  std::vector<Seen> workers_;
};

}  // namespace nccltap::analysis
