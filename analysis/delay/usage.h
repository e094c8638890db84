#pragma once

#include <vector>

#include "analysis/delay/model.h"

namespace nccltap::analysis::delay {

// Where the mean step of a period goes. Compute that stands still for a launch waits until the last
// member arrives, and the rest is transfer.
struct Usage {
  struct Exposed {
    double wait = 0;
    double transfer = 0;
    // All of the transfer, exposed or not.
    double hidden_too = 0;
  };

  Usage(const Model& model, Period period, bool usual_steps_only);

  // Launches that were too short for polling may have taken a part of the step worth telling.
  [[nodiscard]] bool is_coarse() const;

  double step = 0;
  // Means over all ranks, and over each group's members.
  Exposed overall;
  std::vector<Exposed> by_group;
  // In launches whose waiting cannot be told from their transfer.
  double unsplit = 0;
  // The most that launches took which were too short for polling, and so count as work.
  double unresolved = 0;
  // Each rank's own time.
  std::vector<double> work;
};

}  // namespace nccltap::analysis::delay
