#include <exception>
#include <new>

#include "cli/arguments.h"
#include "cli/correlate/correlate.h"
#include "cli/doctor/doctor.h"
#include "cli/subcommands.h"
#include "cli/watch/watch.h"
#include "console/console.h"
#include "console/errors.h"
#include "system/child.h"

namespace nccltap::cli {
namespace {

// What a shell answers for a command that it cannot run, or cannot find.
constexpr int kCannotExecute = 126;
constexpr int kNotFound = 127;

int run_subcommand(const Words& words) {
  CommandLine command_line("Traces a job's NCCL calls, and says who hangs it or slows it.",
                           "  nccltap run -- torchrun --nproc-per-node 4 train.py\n"
                           "  nccltap report nccltap-out --html report.html");
  add_run(command_line);
  add_report(command_line);
  add_export(command_line);
  add_diff(command_line);
  add_pause_and_resume(command_line);
  add_correlate(command_line);
  add_watch(command_line);
  add_doctor(command_line);
  add_path(command_line);
  add_python_subcommands(command_line);
  return command_line.run(words);
}

int exit_status_of(const Words& words) {
  try {
    return run_subcommand(words);
  } catch (const UsageError& error) {
    tell(std::string(error.what()) + "\nAdd --help to see the options and an example.");
  } catch (const StartError& error) {
    tell(error.what());
    return error.was_found() ? kCannotExecute : kNotFound;
  } catch (const std::bad_alloc&) {
    tell("out of memory");
  } catch (const std::exception& error) {
    tell(error.what());
  }
  return kUnusable;
}

}  // namespace
}  // namespace nccltap::cli

int main(int argc, char** argv) {
  return nccltap::cli::exit_status_of({argv + 1, argv + argc});
}
