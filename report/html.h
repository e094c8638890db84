#pragma once

#include <string>

#include "report/report.h"

namespace nccltap::report {

// One page that needs no other file and no network. Its size is bounded, whatever the job's.
[[nodiscard]] std::string html_of(const Report& report);

}  // namespace nccltap::report
