#pragma once

#include "cli/arguments.h"

namespace nccltap::cli {

void add_correlate(CommandLine& command_line);

}  // namespace nccltap::cli
