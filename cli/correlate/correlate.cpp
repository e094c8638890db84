#include "cli/correlate/correlate.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <system_error>
#include <utility>

#include "analysis/profiles/profile_owner.h"
#include "cli/correlate/correlated_files.h"
#include "cli/correlate/profiles.h"
#include "console/console.h"
#include "console/errors.h"
#include "console/values.h"
#include "exporters/merged/trace.h"
#include "importers/import.h"
#include "inputs/input.h"
#include "report/correlation.h"
#include "report/sentences/correlation_notes.h"
#include "report/text.h"

namespace nccltap::cli {
namespace {

namespace fs = std::filesystem;

struct CorrelateOptions {
  Words profiles;
  bool json = false;
  std::string output;
  std::string format;
  std::string run;
  NumberSet steps;
  std::size_t rows = report::kDefaultRows;
  std::optional<std::size_t> most_calls;
};

void settle(CorrelateOptions& options, const Words& paths) {
  if (options.profiles.empty()) {
    throw UsageError("--with is needed: Nsight Systems or PyTorch profiler files");
  }
  if (options.output.empty() && !options.format.empty()) {
    throw UsageError("--format is for the file that -o names");
  }
  if (!options.output.empty() && options.format.empty()) {
    const std::string suffix = fs::path(options.output).extension();
    if (!equal_ignoring_case(suffix, ".csv") && !equal_ignoring_case(suffix, ".json")) {
      throw UsageError("end the name after -o in .csv or .json, or add --format csv or chrome");
    }
    options.format = equal_ignoring_case(suffix, ".csv") ? "csv" : "chrome";
  }
  if (options.most_calls && options.format != "chrome") {
    throw UsageError("--max-calls is only for a Chrome trace");
  }
  if (options.json && options.output == "-") {
    throw UsageError("--json and -o - cannot both go to standard output");
  }
  if (!options.run.empty() && paths.empty()) {
    throw UsageError("--run picks among the runs in PATH, which goes before --with");
  }
}

void refuse_to_replace(const fs::path& input, const std::string& output) {
  if (std::error_code no_such_file; fs::equivalent(input, output, no_such_file)) {
    throw UsageError(output + " is part of the input: choose another name");
  }
}

// A PyTorch profiler trace can be read as rows too. Returns whether any of these was.
bool find_own_rows(const Input& input, Profiles& profiles) {
  // A merged trace holds several ranks.
  std::map<fs::path, std::map<std::optional<int>, RowSource*>> by_file;
  for (const Source& source : input.sources().processes) {
    by_file[fs::weakly_canonical(source.file)][source.rows->process().rank] = source.rows.get();
  }
  bool found = false;
  for (analysis::CorrelatedProfile& entry : profiles.processes) {
    if (const auto own = by_file.find(fs::weakly_canonical(entry.profile.file));
        own != by_file.end()) {
      auto& by_rank = own->second;
      entry.own_rows = by_rank.size() == 1 ? by_rank.begin()->second : by_rank[entry.profile.rank];
      found = true;
    }
  }
  return found;
}

bool is_from_a_profiler(const Input& input, const analysis::Run& run) {
  const Source& source = *std::ranges::find(input.sources().processes, run.sources.front(),
                                            [](const Source& it) { return it.rows.get(); });
  return !source.is_journal && importers::recognise(source.file) == importers::Format::kineto;
}

// The run that the profiles look most like, or else the newest. Null if they are all there is.
const analysis::Run* choose_run(const Input& input, Profiles& profiles, const std::string& wanted) {
  const bool has_own_rows = find_own_rows(input, profiles);
  std::optional<std::size_t> chosen;
  std::int64_t best = 0;
  for (std::size_t index = 0; index < input.runs().size(); ++index) {
    const analysis::Run& run = input.runs()[index];
    if ((!wanted.empty() && index != input.choose_run(wanted)) ||
        (has_own_rows && is_from_a_profiler(input, run))) {
      continue;
    }
    std::int64_t affinity = 0;
    for (const analysis::CorrelatedProfile& entry : profiles.processes) {
      affinity += analysis::affinity_of(entry.profile, run);
    }
    if (affinity >= best) {
      best = affinity;
      chosen = index;
    }
  }
  if (!chosen) {
    return nullptr;
  }
  for (analysis::CorrelatedProfile& entry : profiles.processes) {
    entry.own_rows = nullptr;
  }
  input.tell_other_runs(*chosen);
  return &input.runs()[*chosen];
}

analysis::Correlation correlate_with(const std::optional<Input>& input, Profiles& profiles,
                                     const CorrelateOptions& options) {
  analysis::CorrelationOptions settings;
  if (input) {
    settings.run = choose_run(*input, profiles, options.run);
    settings.own_runs = input->runs();
  }
  if (!options.steps.empty()) {
    settings.wants_step = [&](std::int64_t step) { return options.steps.contains(step); };
  }
  ProgressBar progress("Correlating");
  settings.analysis.progress = [&progress](double done) { progress.show(done); };
  return analysis::correlate(std::move(profiles.processes), settings);
}

void write_output(const analysis::Correlation& correlation, const CorrelateOptions& options) {
  OutputFile file(options.output);
  if (options.format == "csv") {
    write_correlated_csv(correlation, file);
  } else {
    const TraceLimits limits{.only_around_launches = !options.steps.empty(),
                             .most_calls = options.most_calls.value_or(kDefaultTraceCalls)};
    write_correlated_trace(correlation, limits, file);
  }
  file.commit();
}

int run_correlate(const Words& paths, const CorrelateOptions& options) {
  std::optional<Input> input;
  if (!paths.empty()) {
    input.emplace(Input::open(paths));
    input->tell_unusable_files();
    for (const Source& source : input->sources().processes) {
      refuse_to_replace(source.file, options.output);
    }
  }
  Profiles profiles = open_profiles(options.profiles, options.format == "chrome");
  for (const analysis::CorrelatedProfile& entry : profiles.processes) {
    refuse_to_replace(entry.profile.file, options.output);
  }
  for (const std::string& problem : profiles.unusable) {
    tell(problem);
  }
  if (!input && !profiles.kineto_files.empty()) {
    // As rows, the traces of several ranks tell which of them arrived last.
    input.emplace(Input::open(profiles.kineto_files));
  }

  const analysis::Correlation correlation = correlate_with(input, profiles, options);
  const bool is_empty = correlation.tally.kernels + correlation.tally.launches_without_kernel == 0;
  if (is_empty && (!options.steps.empty() || !options.output.empty())) {
    std::string message = options.steps.empty() ? "there is no operation to write."
                                                : "no profiled operation is in those steps.";
    for (const std::string& note : report::notes_on(correlation)) {
      message += '\n' + note;
    }
    throw InputError(message);
  }
  if (!options.output.empty()) {
    write_output(correlation, options);
  }
  if (options.output != "-") {
    print(options.json ? report::json_of(correlation, profiles.unusable)
                       : report::text_of(correlation, options.rows));
  }
  return kDone;
}

}  // namespace

void add_correlate(CommandLine& command_line) {
  const Subcommand command = command_line.add(
      "correlate", "Join a run with Nsight Systems or PyTorch profiler files",
      "  nccltap correlate nccltap-out --with report.nsys-rep --step 120\n"
      "  nccltap correlate nccltap-out --with rank0.json rank1.json -o merged.json");
  const auto options = std::make_shared<CorrelateOptions>();
  command.operands("PATH", "The run's folders or files. Without them, the profiles are read alone");
  command.option("--with", "PROFILE...",
                 "Nsight reports or SQLite exports, PyTorch profiler traces, or folders of them",
                 [options](const std::string& path) { options->profiles.push_back(path); });
  command.flag("--json", "Print one JSON object instead of text", options->json);
  command.option("-o,--output", "OUT", "Also write a .csv, or a Chrome trace as .json",
                 [options](const std::string& output) { options->output = output; });
  command.option("--format", "FORMAT", "csv or chrome, where the name of OUT does not tell",
                 [options](const std::string& format) {
                   options->format = one_of(format, {"csv", "chrome"});
                 });
  command.option("--step", "STEPS", "Only these steps, like 10-12, as the report numbers them",
                 [options](const std::string& text) { options->steps.add(text); });
  command.option("--run", "RUN", "Which run, if not the one that the profiles fit",
                 [options](const std::string& run) { options->run = run; });
  command.option("--rows", "N", "The most rows of each table (24), or all",
                 [options](const std::string& text) { options->rows = limit_or_all(text); });
  command.option("--max-calls", "N", "The most calls in a Chrome trace (100000), or all",
                 [options](const std::string& text) { options->most_calls = limit_or_all(text); });
  command.action([options](const Words& paths) {
    settle(*options, paths);
    return run_correlate(paths, *options);
  });
}

}  // namespace nccltap::cli
