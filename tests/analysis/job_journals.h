#pragma once

#include <filesystem>
#include <vector>

#include "tests/analysis/job_plan.h"

namespace nccltap::jobs {

// Runs the job's model, and writes the journals that the library would have. Gives their paths.
std::vector<std::filesystem::path> write_journals(const JobPlan& plan,
                                                  const std::filesystem::path& folder);

// What the host's clock reads beyond the true time, at the job's start.
[[nodiscard]] double skew_of(const JobPlan& plan, int host);
[[nodiscard]] double drift_ppm_of(const JobPlan& plan, int host);

}  // namespace nccltap::jobs
