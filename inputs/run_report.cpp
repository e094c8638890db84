#include "inputs/run_report.h"

#include <algorithm>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/analyse.h"
#include "inputs/liveness.h"
#include "report/sentences/wording.h"

namespace nccltap {
namespace {

// Only a journal can still grow.
bool is_running(const Input& input, const analysis::Run& run) {
  const std::set<const RowSource*> in_run(run.sources.begin(), run.sources.end());
  std::vector<const Source*> journals;
  for (const Source& source : input.sources().processes) {
    if (source.is_journal && in_run.contains(source.rows.get())) {
      journals.push_back(&source);
    }
  }
  return any_is_running(journals);
}

// The job's name ends in the number of its restarts.
std::string_view without_restarts(std::string_view job) {
  const std::size_t slash = job.rfind('/');
  return slash == std::string_view::npos ? std::string_view() : job.substr(0, slash);
}

std::string earlier_attempt_text(const Input& input, std::size_t run, std::int64_t stall_ns) {
  const std::string& job = input.runs()[run].job;
  if (without_restarts(job).empty() || job.ends_with("/0")) {
    return {};
  }
  std::string text = " The launcher had restarted this job.";
  for (std::size_t index = run; index-- > 0;) {
    const analysis::Run& earlier = input.runs()[index];
    if (without_restarts(earlier.job) == without_restarts(job) && earlier.job != job) {
      const analysis::Result result = analysis::analyse(earlier, {.stall_ns = stall_ns});
      const bool has_failed =
          !result.findings.empty() && analysis::is_failure(result.findings.front());
      if (has_failed && !result.findings.front().ranks.empty()) {
        text += " The attempt before failed because of " +
                report::ranks_text(result.findings.front().ranks) + '.';
      }
      return text + " For how it ended, see --run " + earlier.job + '.';
    }
  }
  return text;
}

}  // namespace

report::Report report_on(const Input& input, std::size_t run, analysis::Options options) {
  options.is_running = is_running(input, input.runs()[run]);
  const std::string earlier = earlier_attempt_text(input, run, options.stall_ns);
  report::Report report = input.analyse(run, std::move(options));
  report.verdict.rest += earlier;
  if (!report.unusable_files.empty()) {
    report.verdict.rest +=
        ' ' + report::count_text(std::ssize(report.unusable_files), "file") + " could not be used.";
  }
  return report;
}

}  // namespace nccltap
