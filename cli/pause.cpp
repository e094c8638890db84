#include <fmt/core.h>

#include <filesystem>
#include <memory>
#include <set>
#include <system_error>

#include "cli/subcommands.h"
#include "console/console.h"
#include "console/errors.h"
#include "inputs/input.h"
#include "journal/segments.h"

namespace nccltap::cli {
namespace {

namespace fs = std::filesystem;

void set_flag(const fs::path& journal, bool paused) {
  // The job may begin another segment meanwhile.
  for (fs::path done, newest; (newest = journal::find_segments(journal).back().path) != done;) {
    std::error_code error;
    fs::permissions(newest, journal::kPauseFlag,
                    paused ? fs::perm_options::add : fs::perm_options::remove, error);
    if (error) {
      throw InputError(fmt::format("cannot change {}: {}. Only the job's own user can",
                                   newest.string(), error.message()));
    }
    if (((fs::status(newest).permissions() & journal::kPauseFlag) != fs::perms::none) != paused) {
      throw InputError(newest.string() + " is on a file system that keeps no permissions");
    }
    done = newest;
  }
}

int set_paused(const Words& paths, const std::string& wanted_run, bool paused) {
  const Input input = Input::open(paths);
  const std::size_t chosen = input.choose_run(wanted_run);
  input.tell_other_runs(chosen);
  const std::vector<RowSource*>& in_run = input.runs()[chosen].sources;
  const std::set<const RowSource*> members(in_run.begin(), in_run.end());
  int told = 0;
  for (const Source& source : input.sources().processes) {
    if (source.is_journal && members.contains(source.rows.get()) &&
        !source.rows->process().exited) {
      set_flag(source.file, paused);
      ++told;
    }
  }
  if (told == 0) {
    throw InputError("that run has no journal of a process that is still running");
  }
  print(fmt::format("Asked {} {} to {} recording.\n", told, told == 1 ? "process" : "processes",
                    paused ? "pause" : "resume"));
  return kDone;
}

void add_switch(const Subcommand& command, bool paused) {
  const auto run = std::make_shared<std::string>();
  command.operands("PATH", "The job's output folder, or some of its journals");
  command.option("--run", "RUN", kRunHelp, [run](const std::string& text) { *run = text; });
  command.action([run, paused](const Words& paths) { return set_paused(paths, *run, paused); });
}

}  // namespace

void add_pause_and_resume(CommandLine& command_line) {
  add_switch(command_line.add("pause", "Make a running job stop recording its calls",
                              "  nccltap pause nccltap-out"),
             true);
  add_switch(command_line.add("resume", "Make a paused job record its calls again",
                              "  nccltap resume nccltap-out"),
             false);
}

}  // namespace nccltap::cli
