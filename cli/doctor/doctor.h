#pragma once

#include "cli/arguments.h"

namespace nccltap::cli {

void add_doctor(CommandLine& command_line);

}  // namespace nccltap::cli
