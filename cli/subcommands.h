#pragma once

#include "cli/arguments.h"

namespace nccltap::cli {

void add_run(CommandLine& command_line);
void add_report(CommandLine& command_line);
void add_export(CommandLine& command_line);
void add_diff(CommandLine& command_line);
void add_pause_and_resume(CommandLine& command_line);
void add_path(CommandLine& command_line);
void add_python_subcommands(CommandLine& command_line);

}  // namespace nccltap::cli
