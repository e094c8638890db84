#pragma once

#include <optional>
#include <string>

#include "report/flame.h"
#include "report/json_document.h"
#include "report/report.h"

// What can be drawn. The JSON report has the first four too.
namespace nccltap::report {

[[nodiscard]] Json matrix_json(const analysis::ByteMatrix& matrix);
[[nodiscard]] Json lateness_json(const analysis::LatenessGrid& grid);
[[nodiscard]] Json steps_json(const std::optional<analysis::Steps>& steps);
[[nodiscard]] Json flame_box_json(const FlameBox& box);

// All that the page's scripts draw. Its size is bounded for any job.
[[nodiscard]] std::string page_json_of(const Report& report);

}  // namespace nccltap::report
