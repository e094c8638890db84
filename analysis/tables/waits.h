#pragma once

#include <cstdint>
#include <vector>

#include "analysis/match/entry.h"
#include "analysis/match/split.h"
#include "analysis/result.h"
#include "analysis/run/scanned_job.h"

namespace nccltap::analysis {

// Sums wait and transfer for the tables.
class Waits {
 public:
  explicit Waits(const ScannedJob& job) : job_(job), endpoints_(job.layout.endpoints.size()) {}

  // Different communicators may come at once.
  void add(const Match& match, const Split& split);
  // One row of a launch of several sends and receives, which the other add() passes over.
  void add(const Entry& member, const Division& division);

  // The result's ranks and communicators must still be in the layout's order.
  void fill(Result& result) const;

 private:
  struct EndpointWaits {
    std::int64_t rows = 0;
    std::int64_t times_last = 0;
    double wait = 0;
    double transfer = 0;
    double error = 0;
    // The part of those that is from all-to-alls of sends and receives.
    std::int64_t exchanges = 0;
    double exchange_transfer = 0;
    double exchange_error = 0;
  };

  void drop_unresolved_transfers(Result& result) const;
  void fill_all_to_alls(Result& result) const;

  const ScannedJob& job_;
  std::vector<EndpointWaits> endpoints_;
};

}  // namespace nccltap::analysis
