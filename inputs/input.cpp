#include "inputs/input.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <system_error>
#include <utility>

#include "analysis/analyse.h"
#include "console/console.h"
#include "console/errors.h"
#include "importers/profile_import.h"
#include "inputs/no_calls.h"
#include "model/numbers.h"
#include "report/name_frames.h"
#include "report/overview.h"
#include "report/sentences/verdict.h"
#include "report/sentences/wording.h"
#include "report/text.h"

namespace nccltap {
namespace {

namespace fs = std::filesystem;

bool made_a_call(RowSource& source) {
  const Process& process = source.process();
  // A dump of unfinished operations has none for the very rank that the others wait for.
  if (process.dropped > 0 || !process.communicators.empty()) {
    return true;
  }
  source.rewind();
  const bool has_row = source.next() != nullptr;
  source.rewind();
  return has_row;
}

std::string listed(const std::vector<std::string>& problems) {
  constexpr std::size_t kMostListed = 5;
  std::string text;
  for (std::size_t index = 0; index < std::min(problems.size(), kMostListed); ++index) {
    text += "\n  " + problems[index];
  }
  if (problems.size() > kMostListed) {
    text += fmt::format("\n  and {} more", problems.size() - kMostListed);
  }
  return text;
}

bool is_nsight_profile(const fs::path& file) {
  using enum importers::ProfileFormat;
  try {
    const auto format = importers::recognise_profile(file);
    return format == nsight_report || format == nsight_export;
  } catch (const InputError&) {
    return false;
  }
}

bool holds_nsight_profile(const std::string& path) {
  std::vector<std::string> unlisted;
  return std::ranges::any_of(files_below(path, unlisted), is_nsight_profile);
}

Sources open_paths(const Words& paths) {
  Paths named;
  Paths found;
  std::vector<std::string> unlisted;
  for (const std::string& path : paths) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (fs::is_directory(status)) {
      std::ranges::move(files_below(path, unlisted), std::back_inserter(found));
    } else if (fs::is_regular_file(status)) {
      named.emplace_back(path);
    } else if (status.type() == fs::file_type::not_found) {
      // The library makes its folder at the first call, so a job without one leaves none.
      throw InputError(path + ": " + error.message() +
                       "\nIf a job was to write there, no NCCL call of it was seen. " +
                       likely_reasons_for_no_calls());
    } else if (error) {
      throw InputError(path + ": " + error.message());
    } else {
      throw InputError(path + ": a pipe or a device cannot be read twice; save it to a file");
    }
  }
  Sources sources = open_sources(named, found);
  sources.unusable.insert(sources.unusable.end(), unlisted.begin(), unlisted.end());
  return sources;
}

}  // namespace

Input Input::open(const Words& paths) {
  if (paths.empty()) {
    throw UsageError("name a folder or file to read");
  }
  Input input(open_paths(paths));
  if (!input.runs_.empty()) {
    return input;
  }
  const std::string where = report::list_text(paths);
  if (!input.sources_.unusable.empty()) {
    throw InputError("nothing in " + where + " can be used:" + listed(input.sources_.unusable));
  }
  if (std::ranges::any_of(paths, holds_nsight_profile)) {
    throw InputError(where +
                     " holds only profiles of Nsight Systems, which `nccltap correlate` reads");
  }
  throw InputError("no NCCL call is recorded in " + where + ".\n" + likely_reasons_for_no_calls());
}

Input::Input(Sources sources) : sources_(std::move(sources)) {
  std::erase_if(sources_.processes,
                [](const Source& source) { return !made_a_call(*source.rows); });
  std::vector<RowSource*> processes;
  processes.reserve(sources_.processes.size());
  for (const Source& source : sources_.processes) {
    processes.push_back(source.rows.get());
  }
  runs_ = analysis::find_runs(processes);
  for (analysis::Run& run : runs_) {
    run.has_unreadable_files = !sources_.unusable.empty();
  }
}

std::size_t Input::choose_run(const std::string& wanted) const {
  const std::size_t newest = runs_.size() - 1;
  if (wanted.empty()) {
    return newest;
  }
  const auto number = parse_integer<std::size_t>(wanted);
  if (number && *number >= 1 && *number <= runs_.size()) {
    return *number - 1;
  }
  for (std::size_t index = runs_.size(); index-- > 0;) {
    if (runs_[index].job == wanted) {
      return index;
    }
  }
  report::Table table = report::runs_table(runs_, newest, runs_.size());
  table.caption.clear();
  std::string listing = report::text_of(table);
  listing.pop_back();
  throw UsageError("there is no run " + wanted + ".\n" + listing);
}

void Input::tell_other_runs(std::size_t chosen) const {
  if (runs_.size() > 1) {
    tell(report::text_of(report::runs_table(runs_, chosen, report::kDefaultRows)));
  }
}

void Input::tell_unusable_files() const {
  if (!sources_.unusable.empty()) {
    tell("these could not be used:" + listed(sources_.unusable));
  }
}

report::Report Input::analyse(std::size_t run, analysis::Options options) const {
  ProgressBar progress("Analysing");
  options.progress = [&progress](double done) { progress.show(done); };
  report::Report report{.result = analysis::analyse(runs_[run], options),
                        .runs = runs_,
                        .chosen = run,
                        .unusable_files = sources_.unusable};
  report.verdict = report::verdict_of(report.result);
  report::name_frames(report);
  return report;
}

}  // namespace nccltap
