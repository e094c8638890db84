#include <memory>
#include <set>

#include "cli/errors.h"
#include "cli/exit_files.h"
#include "cli/input.h"
#include "cli/merged_csv.h"
#include "cli/merged_trace.h"
#include "cli/selection.h"
#include "cli/subcommands.h"
#include "cli/values.h"
#include "exporters/output_file.h"

namespace nccltap::cli {
namespace {

struct ExportOptions {
  std::string format;
  std::string output;
  std::string run;
  Selection selection;
  std::optional<std::size_t> most_calls;
};

void check(const ExportOptions& options) {
  if (options.format.empty()) {
    throw UsageError("--format is needed: csv, chrome or ranks");
  }
  if (options.output.empty()) {
    throw UsageError("-o is needed: the file to write, or for ranks the folder");
  }
  if (options.most_calls && options.format != "chrome") {
    throw UsageError("--max-calls is only for --format chrome");
  }
  if (options.format == "ranks" && options.selection.splits_ranks()) {
    throw UsageError("--format ranks writes whole processes: only --rank and --run select");
  }
  if (options.format == "ranks" && options.output == "-") {
    throw UsageError("--format ranks writes a folder, not standard output");
  }
}

void refuse_to_replace_input(const Input& input, const std::string& output) {
  for (const Source& source : input.sources().processes) {
    std::error_code no_such_file;
    if (std::filesystem::equivalent(source.file, output, no_such_file)) {
      throw UsageError(output + " is part of the input: choose another name");
    }
  }
}

void export_ranks(const Input& input, const ExportOptions& options) {
  const bool every_run = options.run == "all";
  std::set<const RowSource*> in_run;
  if (!every_run) {
    const std::size_t chosen = input.choose_run(options.run);
    input.tell_other_runs(chosen);
    in_run.insert(input.runs()[chosen].sources.begin(), input.runs()[chosen].sources.end());
  }
  std::vector<const Source*> wanted;
  for (const Source& source : input.sources().processes) {
    const bool has_rank = options.selection.has_a_rank_of(source.rows->process());
    if (has_rank && (every_run || in_run.contains(source.rows.get()))) {
      wanted.push_back(&source);
    }
  }
  if (wanted.empty()) {
    throw InputError("the run has none of those ranks");
  }
  write_exit_files(wanted, options.output);
}

void export_merged(const Input& input, const ExportOptions& options) {
  const std::size_t chosen = input.choose_run(options.run);
  input.tell_other_runs(chosen);
  refuse_to_replace_input(input, options.output);
  OutputFile file(options.output);
  if (options.format == "csv") {
    write_merged_csv(input, chosen, options.selection, file);
  } else {
    write_merged_trace(input, chosen, options.selection,
                       options.most_calls.value_or(kDefaultTraceCalls), file);
  }
  file.commit();
}

}  // namespace

void add_export(CommandLine& command_line) {
  const Subcommand command = command_line.add(
      "export", "Write a run as one CSV, one Chrome trace, or each process's own files",
      "  nccltap export nccltap-out --format csv -o all.csv\n"
      "  nccltap export nccltap-out --format chrome --rank 0-7 --step 100-102 -o trace.json");
  const auto options = std::make_shared<ExportOptions>();
  command.operands("PATH", kPathHelp);
  command.option("--format", "FORMAT", "csv or chrome (all ranks merged), or ranks",
                 [options](const std::string& format) {
                   options->format = one_of(format, {"csv", "chrome", "ranks"});
                 });
  command.option("-o,--output", "OUT", "The file, or - for standard output; for ranks, a folder",
                 [options](const std::string& output) { options->output = output; });
  command.option("--run", "RUN", kRunHelp,
                 [options](const std::string& run) { options->run = run; });
  add_selection_options(command, options->selection);
  command.option("--max-calls", "N", "The most calls in a Chrome trace (100000), or all",
                 [options](const std::string& text) { options->most_calls = limit_or_all(text); });
  command.action([options](const Words& paths) {
    check(*options);
    const Input input = Input::open(paths);
    input.tell_unusable_files();
    if (options->format == "ranks") {
      export_ranks(input, *options);
    } else {
      export_merged(input, *options);
    }
    return kDone;
  });
}

}  // namespace nccltap::cli
