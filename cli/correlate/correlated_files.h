#pragma once

#include <cstddef>

#include "analysis/profiles/correlation.h"
#include "exporters/output_file.h"

namespace nccltap::cli {

void write_correlated_csv(const analysis::Correlation& correlation, OutputFile& file);

struct TraceLimits {
  // Only the time of the launches that the correlation has, which may be fewer than the profiles'.
  bool only_around_launches = false;
  std::size_t most_calls = 0;
};

// The profiles' kernels, and all ranks' calls of that time, on the aligned clock.
void write_correlated_trace(const analysis::Correlation& correlation, const TraceLimits& limits,
                            OutputFile& file);

}  // namespace nccltap::cli
