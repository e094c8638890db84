#include <stdexcept>
#include <string>

#include "cli/subcommands.h"

namespace nccltap::cli {
namespace {

void add_pointer(CommandLine& command_line, const std::string& name, const std::string& description,
                 const std::string& example) {
  const Subcommand command = command_line.add(name, description + " (Python package)", example);
  command.operands_are_a_command();
  command.action([name](const Words&) -> int {
    throw std::runtime_error(
        name +
        " is in the Python package. Install that with pip, and use its nccltap "
        "command or python3 -m nccltap " +
        name);
  });
}

}  // namespace

// The Python package's entry point runs these itself, and leaves the list in --help to us.
void add_python_subcommands(CommandLine& command_line) {
  add_pointer(command_line, "parquet", "Write a run as Parquet, node by node",
              "  nccltap parquet nccltap-out -o calls");
  add_pointer(command_line, "sql", "Print SQL for DuckDB or Spark on that Parquet",
              "  nccltap sql calls > waits.sql");
}

}  // namespace nccltap::cli
