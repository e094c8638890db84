#pragma once

#include <string>

#include "analysis/diff.h"
#include "report/report.h"

// Strict JSON in plain ASCII, whatever bytes the job's names hold. docs/report.md lists the keys.
namespace nccltap::report {

[[nodiscard]] std::string json_of(const Report& report);

[[nodiscard]] std::string json_of(const analysis::Difference& difference, const Report& before,
                                  const Report& after);

}  // namespace nccltap::report
