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
  bool tables = false;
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
  if (options.json) {
    print(report::json_of(report));
  } else if (!html_takes_stdout) {
    const report::Palette palette = palette_for_printing();
    print(options.tables ? report::full_text_of(report, options.rows, palette)
                         : report::summary_text_of(report, palette));
  }
  return options.check && !report.result.findings.empty() ? kFoundSomething : kDone;
}

}  // namespace

void add_report(CommandLine& command_line) {
  const Subcommand report =
      command_line.add("report", "Say who hangs or slows a job, and where its time goes",
                       "  nccltap report nccltap-out --html report.html\n"
                       "  nccltap report nccltap-out --json --check --stall 120");
  const auto options = std::make_shared<ReportOptions>();
  report.operands("PATH", kPathHelp);
  report.flag("--tables", "Print all tables, losses and notes, not only the summary",
              options->tables);
  report.flag("--json", "Print one JSON object instead of text", options->json);
  report.option("--html", "FILE", "Also write a self-contained page with a timeline",
                [options](const std::string& file) { options->html_file = file; });
  report.flag("--check", "Exit with status 1 if there is a finding", options->check);
  report.option(
      "--stall", "SECONDS", "In a running job, a longer wait is a hang (30)",
      [options](const std::string& text) { options->analysis.stall_ns = seconds_as_ns(text); });
  report.option("--run", "RUN", kRunHelp,
                [options](const std::string& run) { options->run = run; });
  report.option("--rows", "N", "As --tables, with at most N rows in each (24), or all",
                [options](const std::string& text) {
                  options->rows = limit_or_all(text);
                  options->tables = true;
                });
  report.action([options](const Words& paths) { return make_report(paths, *options); });
}

}  // namespace nccltap::cli
