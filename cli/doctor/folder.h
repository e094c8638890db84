#pragma once

#include "cli/doctor/check.h"

namespace nccltap::doctor {

// Whether a job started from here could write its output. The folder is not created.
[[nodiscard]] Check check_output_folder();

}  // namespace nccltap::doctor
