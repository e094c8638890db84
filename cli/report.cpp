#include <memory>
#include <optional>

#include "cli/subcommands.h"
#include "console/console.h"
#include "console/errors.h"
#include "console/values.h"
#include "exporters/output_file.h"
#include "inputs/input.h"
#include "inputs/run_report.h"
#include "report/html.h"
#include "report/json.h"
#include "report/text.h"

namespace nccltap::cli {
namespace {

struct ReportOptions {
  bool json = false;
  bool check = false;
  std::optional<std::string> html_file;
  std::string run;
  std::size_t rows = report::kDefaultRows;
  analysis::Options analysis;
};

int make_report(const Words& paths, const ReportOptions& options) {
  const bool html_takes_stdout = options.html_file == "-";
  if (html_takes_stdout && options.json) {
    throw UsageError("--json and --html - cannot both use standard output");
  }
  // A path that cannot be written should fail now, not after the analysis.
  std::optional<OutputFile> html;
  if (options.html_file) {
    html.emplace(*options.html_file);
  }
  const Input input = Input::open(paths);
  const report::Report report = report_on(input, input.choose_run(options.run), options.analysis);
  if (html) {
    html->write(report::html_of(report));
    html->commit();
  }
  if (!html_takes_stdout) {
    print(options.json ? report::json_of(report) : report::text_of(report, options.rows));
  }
  return options.check && !report.result.findings.empty() ? kFoundSomething : kDone;
}

}  // namespace

void add_report(CommandLine& command_line) {
  const Subcommand report =
      command_line.add("report", "Say who hangs or slows a job, then show the tables",
                       "  nccltap report nccltap-out --html report.html\n"
                       "  nccltap report nccltap-out --json --check --stall 120");
  const auto options = std::make_shared<ReportOptions>();
  report.operands("PATH", kPathHelp);
  report.flag("--json", "Print one JSON object instead of text", options->json);
  report.option("--html", "FILE", "Also write a self-contained page with charts",
                [options](const std::string& file) { options->html_file = file; });
  report.flag("--check", "Exit with status 1 if there is a finding", options->check);
  report.option(
      "--stall", "SECONDS", "In a running job, a longer wait is a hang (30)",
      [options](const std::string& text) { options->analysis.stall_ns = seconds_as_ns(text); });
  report.option("--run", "RUN", kRunHelp,
                [options](const std::string& run) { options->run = run; });
  report.option("--rows", "N", "The most rows of each text table (24), or all",
                [options](const std::string& text) { options->rows = limit_or_all(text); });
  report.action([options](const Words& paths) { return make_report(paths, *options); });
}

}  // namespace nccltap::cli
