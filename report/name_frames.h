#pragma once

#include <string>

#include "report/report.h"
#include "symbols/symbolise.h"

namespace nccltap::report {

// Which files could not be used, in sentences. Empty if all could.
[[nodiscard]] std::string unnamed_frames_text(const Symbolised& named);

// Reads the job's own files for the report's symbols. The stacks of findings get source lines.
void name_frames(Report& report);

}  // namespace nccltap::report
