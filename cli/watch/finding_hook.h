#pragma once

#include <sys/types.h>

#include <deque>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "report/live.h"

namespace nccltap::cli {

// What makes a finding a new one to a script. Its wait grows and its wording shifts meanwhile.
struct Demand {
  analysis::FindingKind kind = analysis::FindingKind::hang;
  std::vector<int> ranks;
  analysis::Action action = analysis::Action::investigate;
  std::vector<std::string> exclude_hosts;

  static Demand of(const analysis::Finding& finding) {
    return {finding.kind, finding.ranks, finding.action, finding.exclude_hosts};
  }
  auto operator<=>(const Demand&) const = default;
};

// Runs the user's command once for each new finding, one at a time, while the watch goes on.
class FindingHook {
 public:
  explicit FindingHook(std::string command) : command_(std::move(command)) {}

  void offer(const report::LiveStatus& status);
  // Returns when the last command has ended.
  void finish() { advance(/*waits=*/true); }

 private:
  void advance(bool waits);
  void start(const std::string& input);

  std::string command_;
  // Of the verdict that stands, and of its run.
  std::set<Demand> told_;
  int run_ = 0;
  std::deque<std::string> inputs_;
  std::optional<pid_t> child_;
};

}  // namespace nccltap::cli
