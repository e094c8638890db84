#pragma once

#include <map>
#include <string>

#include "analysis/result.h"

namespace nccltap::report {

// What the tables call each communicator. Where several have one name, their ranks follow it.
[[nodiscard]] std::map<CommId, std::string> comm_names_of(const analysis::Result& result);

}  // namespace nccltap::report
