#pragma once

#include <vector>

#include "report/json_document.h"
#include "report/report.h"

namespace nccltap::report {

[[nodiscard]] Json whereabouts_json(const std::vector<analysis::Whereabouts>& places,
                                    const Report& report);

}  // namespace nccltap::report
