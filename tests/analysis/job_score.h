#pragma once

#include <optional>

#include "analysis/result.h"
#include "tests/analysis/job_plan.h"

namespace nccltap::jobs {

struct Score {
  // A finding of the right kind names exactly the culprit, or the job is healthy and has none.
  bool is_right = false;
  // Also with the right cause, where the fault has one that shows.
  bool cause_is_right = false;
  bool blames_innocent = false;
  // What the right finding says that its mending would win.
  std::optional<double> cost_ns;
};

// Through journals in a temporary folder.
[[nodiscard]] analysis::Result analyse_job(const JobPlan& plan, int threads = 1);
[[nodiscard]] Score score(const JobPlan& plan, const analysis::Result& result);

}  // namespace nccltap::jobs
