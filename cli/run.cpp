#include <algorithm>
#include <csignal>
#include <exception>
#include <memory>

#include "cli/setting_flags.h"
#include "cli/subcommands.h"
#include "console/console.h"
#include "console/errors.h"
#include "exporters/bounded_export.h"
#include "inputs/input.h"
#include "inputs/liveness.h"
#include "inputs/no_calls.h"
#include "inputs/run_report.h"
#include "launcher/job.h"
#include "launcher/killed_ranks.h"
#include "launcher/output_folder.h"
#include "launcher/preload.h"
#include "launcher/rank_watch.h"
#include "model/ending_facts.h"
#include "report/sentences/wording.h"
#include "report/text.h"

namespace nccltap::cli {
namespace {

struct RunOptions {
  EnvironmentChanges settings;
  bool no_report = false;
};

std::string why_no_calls(const Words& command, const RunOptions& options,
                         const OutputFolder& folder) {
  if (equal_ignoring_case(setting_of(options.settings, "NCCL_TAP_LEVEL"), "off")) {
    return "no NCCL call was recorded, because NCCL_TAP_LEVEL is off.";
  }
  Words reasons = visible_reasons_for_no_calls(command);
  if (const std::string obstacle = folder.obstacle(); !obstacle.empty()) {
    reasons.push_back("The output folder cannot be written: " + obstacle + ".");
  }
  std::string text = "no NCCL call was seen.\n";
  for (const std::string& reason : reasons) {
    text += reason + '\n';
  }
  return text + likely_reasons_for_no_calls();
}

// Another job may have started in the same folder meanwhile. Ours is one that has ended.
std::size_t own_run(const Input& input) {
  const auto is_running = [](const RowSource* source) {
    return is_running_here(source->process());
  };
  for (std::size_t index = input.runs().size(); index-- > 0;) {
    if (std::ranges::none_of(input.runs()[index].sources, is_running)) {
      return index;
    }
  }
  return input.runs().size() - 1;
}

void save_killed_ranks(const Input& input, const RunOptions& options, const OutputFolder& folder) {
  const Rescue rescue = complete_exit_files(input.sources().processes,
                                            setting_of(options.settings, "NCCL_TAP_EXPORT"));
  const auto command_for = [&folder](const Paths& journals) {
    constexpr std::size_t kMostNamed = 4;
    const Paths folders = folder.folders();
    return export_command(folders.at(0), journals.size() <= kMostNamed ? journals : folders);
  };
  const auto ranks = [](const Paths& journals) {
    return report::count_text(std::ssize(journals), "rank") + " that ended without writing them";
  };
  if (!rescue.whole.empty()) {
    tell("made the exit files of " + ranks(rescue.whole));
  }
  if (!rescue.cut.empty()) {
    tell("not all calls were exported to the files of " + ranks(rescue.cut) + ". " +
         reason_for_cut_export() + command_for(rescue.cut));
  }
  if (!rescue.failed.empty()) {
    tell("cannot export: " + rescue.error + ". To try again: " + command_for(rescue.failed));
  }
}

void wind_up(const Words& command, const RunOptions& options, const OutputFolder& folder,
             const RankWatch& ranks) {
  Sources journals = open_sources({}, folder.new_journals());
  if (ranks.record_deaths(journals.processes)) {
    journals = open_sources({}, folder.new_journals());
  }
  const Input input(std::move(journals));
  if (input.runs().empty()) {
    input.tell_unusable_files();
    tell(why_no_calls(command, options, folder));
    return;
  }
  save_killed_ranks(input, options, folder);
  if (!options.no_report) {
    report::Report report = report_on(input, own_run(input));
    if (report.runs.size() > 1) {
      // Their numbers here would not be those that --run takes, which count older runs too.
      tell(report::count_text(report.runs.size(), "run") +
           " began meanwhile. This is the last to have ended; `nccltap report` lists them all.");
      report.runs = {report.run()};
      report.chosen = 0;
    }
    print('\n' + report::summary_text_of(report, palette_for_printing()) + '\n');
  }
  const Paths folders = folder.folders();
  tell("the files are in " + report::list_text(Words(folders.begin(), folders.end())));
}

JobEnd trace(const Words& command, const RunOptions& options) {
  const OutputFolder folder(setting_of(options.settings, "NCCL_TAP_DIR"));
  const Preload preload(find_library());
  EnvironmentChanges variables = options.settings;
  variables["NCCL_TAP_DIR"] = folder.setting();
  variables["LD_PRELOAD"] = preload.value();
  RankWatch ranks;
  variables[kRunFolderVariable] = std::string(ranks.folder());
  const JobEnd end = run_job(command, variables, ranks);

  // From here on, no trouble of ours may change the job's exit status.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    wind_up(command, options, folder, ranks);
  } catch (const std::exception& error) {
    tell(error.what());
  }
  return end;
}

}  // namespace

void add_run(CommandLine& command_line) {
  const Subcommand run = command_line.add(
      "run", "Run a job with the library preloaded, then print its report",
      "  nccltap run -o traces --sample 4 -- torchrun --nproc-per-node 8 train.py");
  const auto options = std::make_shared<RunOptions>();
  add_setting_flags(run, options->settings);
  run.flag("--no-report", "Leave standard output to the job alone", options->no_report);
  run.operands_are_a_command();
  run.action([options](const Words& command) {
    if (command.empty()) {
      throw UsageError("name the command to run, after --");
    }
    return end_like(trace(command, *options));
  });
}

}  // namespace nccltap::cli
