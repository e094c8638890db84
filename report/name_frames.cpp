#include "report/name_frames.h"

#include <set>
#include <utility>
#include <vector>

#include "report/sentences/wording.h"

namespace nccltap::report {

std::string unnamed_frames_text(const Symbolised& named) {
  const auto sentence = [](const std::string& label, const std::set<std::string>& paths) {
    const std::vector<std::string> listed(paths.begin(), paths.end());
    return paths.empty() ? "" : ' ' + label + ": " + list_text(listed) + '.';
  };
  const std::string reasons = sentence("Cannot be read here", named.unreadable) +
                              sentence("Changed since the job", named.changed);
  return reasons.empty() ? ""
                         : "Some frames of the stacks are shown as addresses." + reasons +
                               " For their names, run this where the job's own files are.";
}

void name_frames(Report& report) {
  std::set<std::int64_t> in_findings;
  for (const analysis::Finding& finding : report.result.findings) {
    for (const analysis::Party& party : finding.parties) {
      for (const analysis::Whereabouts& place : party.whereabouts) {
        if (place.stack) {
          in_findings.insert(*place.stack);
        }
      }
    }
  }
  Symbolised named = symbolise(report.result.stacks, in_findings);
  report.unnamed_frames = unnamed_frames_text(named);
  report.symbols = std::move(named.symbols);
}

}  // namespace nccltap::report
