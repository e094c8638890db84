#pragma once

#include "cli/arguments.h"

namespace nccltap::cli {

void add_watch(CommandLine& command_line);

}  // namespace nccltap::cli
