#include "analysis/diff.h"

#include <memory>

#include "cli/subcommands.h"
#include "console/console.h"
#include "console/errors.h"
#include "console/values.h"
#include "inputs/input.h"
#include "inputs/run_report.h"
#include "report/json.h"
#include "report/text.h"

namespace nccltap::cli {
namespace {

struct DiffOptions {
  bool json = false;
  std::string run_a;
  std::string run_b;
  std::size_t rows = report::kDefaultRows;
  analysis::Options analysis;
};

report::Report analyse(const std::string& path, const std::string& run,
                       const DiffOptions& options) {
  const Input input = Input::open({path});
  const std::size_t chosen = input.choose_run(run);
  if (run.empty() && input.runs().size() > 1) {
    tell(path + " holds " + std::to_string(input.runs().size()) +
         " runs. Taking the newest; --run-a and --run-b pick others.");
  }
  input.tell_unusable_files();
  return report_on(input, chosen, options.analysis);
}

int compare_runs(const Words& paths, const DiffOptions& options) {
  if (paths.size() != 2) {
    throw UsageError("name two folders or files: the run before, and the run after");
  }
  const report::Report before = analyse(paths[0], options.run_a, options);
  const report::Report after = analyse(paths[1], options.run_b, options);
  const analysis::Difference difference = analysis::compare(before.result, after.result);
  print(options.json ? report::json_of(difference, before, after)
                     : report::text_of(difference, before, after, options.rows));
  return kDone;
}

}  // namespace

void add_diff(CommandLine& command_line) {
  const Subcommand diff =
      command_line.add("diff", "Show what changed between two runs",
                       "  nccltap diff monday/ tuesday/\n"
                       "  nccltap diff nccltap-out nccltap-out --run-a 1 --run-b 2");
  const auto options = std::make_shared<DiffOptions>();
  diff.operands("PATH", "A and B: the folder or file of the run before, and of the run after");
  diff.flag("--json", "Print one JSON object instead of text", options->json);
  diff.option("--run-a", "RUN", "Which run of A, if not the newest",
              [options](const std::string& run) { options->run_a = run; });
  diff.option("--run-b", "RUN", "Which run of B, if not the newest",
              [options](const std::string& run) { options->run_b = run; });
  diff.option(
      "--stall", "SECONDS", "An operation unfinished for longer is a hang (30)",
      [options](const std::string& text) { options->analysis.stall_ns = seconds_as_ns(text); });
  diff.option("--rows", "N", "The most rows of each table (24), or all",
              [options](const std::string& text) { options->rows = limit_or_all(text); });
  diff.action([options](const Words& paths) { return compare_runs(paths, *options); });
}

}  // namespace nccltap::cli
