#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "analysis/options.h"
#include "analysis/run/runs.h"
#include "inputs/sources.h"
#include "report/report.h"
#include "system/words.h"

namespace nccltap {

inline constexpr const char* kPathHelp =
    "Folders or files: journals, CSV, PyTorch profiler traces, Flight Recorder dumps";
inline constexpr const char* kRunHelp = "Which run, by its number or job name, if not the newest";

// The processes that some files hold, sorted into runs.
class Input {
 public:
  // Takes folders and files. Throws InputError unless they hold an NCCL call.
  [[nodiscard]] static Input open(const Words& paths);

  // Passes over processes that made no call, so there may be no run.
  explicit Input(Sources sources);

  [[nodiscard]] const Sources& sources() const { return sources_; }
  // Oldest first.
  [[nodiscard]] const std::vector<analysis::Run>& runs() const { return runs_; }

  // The index of the run with that number, from 1, or that job name; of the newest, if `wanted` is
  // empty. Throws UsageError, listing them.
  [[nodiscard]] std::size_t choose_run(const std::string& wanted) const;

  // These say on standard error what a report would say itself.
  void tell_other_runs(std::size_t chosen) const;
  void tell_unusable_files() const;

  [[nodiscard]] report::Report analyse(std::size_t run, analysis::Options options = {}) const;

 private:
  Sources sources_;
  std::vector<analysis::Run> runs_;
};

}  // namespace nccltap
