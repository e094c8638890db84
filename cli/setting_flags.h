#pragma once

#include <string>

#include "cli/arguments.h"
#include "launcher/job.h"

// The library's NCCL_TAP_* variables, as the command line sets and reads them.
namespace nccltap::cli {

// One flag for each variable. A value that is given and valid goes into `variables`.
void add_setting_flags(const Subcommand& subcommand, EnvironmentChanges& variables);

// What the job will see: the flag's value, or else the inherited one, or else nothing.
[[nodiscard]] std::string setting_of(const EnvironmentChanges& variables, const std::string& name);

}  // namespace nccltap::cli
