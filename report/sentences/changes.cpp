#include "report/sentences/changes.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "report/sentences/wording.h"

namespace nccltap::report {
namespace {

using analysis::Finding;
using analysis::OperationChange;
using analysis::OperationSide;
using analysis::SettingChange;

constexpr double kNotableStepChange = 0.03;
constexpr std::size_t kMostOperationsTold = 3;

std::string movement_text(double before, double after) {
  return "went from " + duration_text(before) + " to " + duration_text(after) + " (" +
         (after > before ? "+" : "") + percent_text((after / before) - 1) + ')';
}

std::string operation_sentence(const OperationChange& change) {
  std::string text = change.op;
  if (change.bytes) {
    text += " of " + bytes_text(*change.bytes);
  }
  if (change.comm_size) {
    text += " on " + count_text(*change.comm_size, "rank");
  }
  if (!change.before || !change.after) {
    return text + (change.after ? " is new." : " is gone.");
  }
  const OperationSide& before = *change.before;
  const OperationSide& after = *change.after;
  text += ' ' + movement_text(static_cast<double>(before.mean_ns.value_or(1)),
                              static_cast<double>(after.mean_ns.value_or(0)));
  if (before.wait_mean_ns && after.wait_mean_ns) {
    const std::int64_t wait = *after.wait_mean_ns - *before.wait_mean_ns;
    const std::int64_t transfer =
        after.transfer_mean_ns.value_or(0) - before.transfer_mean_ns.value_or(0);
    text += std::abs(wait) > std::abs(transfer) ? ", mostly in waiting for late ranks"
                                                : ", mostly in transfer";
  }
  return text + '.';
}

std::string finding_name(const Finding& finding) {
  std::string name(name_of(finding.kind));
  std::ranges::replace(name, '_', ' ');
  return finding.ranks.empty() ? name : name + " (" + ranks_text(finding.ranks) + ')';
}

std::string costed_name(const Finding& finding) {
  return finding_name(finding) +
         (finding.cost ? ", at " + duration_text(finding.cost->ns) + " a step." : ".");
}

void add_cost_changes(const analysis::Difference& difference, std::vector<std::string>& summary) {
  for (const auto& [before, after] : difference.kept_findings) {
    if (before.cost && after.cost && before.cost->ns > 0 &&
        std::abs(after.cost->share - before.cost->share) >= kNotableStepChange) {
      summary.push_back("The cost of the " + finding_name(after) + ' ' +
                        movement_text(before.cost->ns, after.cost->ns) + '.');
    }
  }
}

void add_budget_changes(const analysis::Budget& before, const analysis::Budget& after,
                        std::vector<std::string>& summary) {
  using analysis::Budget;
  const std::size_t told = summary.size();
  for (const auto& [name, part] :
       {std::pair("Work", &Budget::work_ns), std::pair("Waiting for other ranks", &Budget::wait_ns),
        std::pair("Exposed transfer", &Budget::transfer_ns)}) {
    const auto old_ns = static_cast<double>(before.*part);
    const auto new_ns = static_cast<double>(after.*part);
    if (std::abs(new_ns - old_ns) > kNotableStepChange * static_cast<double>(before.step_ns)) {
      summary.push_back(std::string(name) + " went from " + duration_text(old_ns) + " to " +
                        duration_text(new_ns) + " a step.");
    }
  }
  if (summary.size() > told && before.is_inferred != after.is_inferred) {
    summary.emplace_back("Only one run recorded its waits, and the other's budget is a bound.");
  }
}

}  // namespace

std::vector<std::string> summary_of(const analysis::Difference& difference,
                                    const analysis::Result& before, const analysis::Result& after) {
  std::vector<std::string> summary;
  summary.reserve(difference.new_findings.size() + difference.gone_findings.size());
  for (const Finding& finding : difference.new_findings) {
    summary.push_back("New: " + costed_name(finding));
  }
  for (const Finding& finding : difference.gone_findings) {
    summary.push_back("Gone: " + costed_name(finding));
  }
  add_cost_changes(difference, summary);
  if (before.coverage.ranks_expected != after.coverage.ranks_expected) {
    summary.push_back("The job went from " + count_text(before.coverage.ranks_expected, "rank") +
                      " to " + std::to_string(after.coverage.ranks_expected) + '.');
  }
  if (before.steps && after.steps && before.steps->p50_ns > 0) {
    const auto old_step = static_cast<double>(before.steps->p50_ns);
    const auto new_step = static_cast<double>(after.steps->p50_ns);
    if (std::abs((new_step / old_step) - 1) >= kNotableStepChange) {
      summary.push_back("The median step " + movement_text(old_step, new_step) + '.');
    }
  }
  if (before.budget && after.budget) {
    add_budget_changes(*before.budget, *after.budget, summary);
  }
  const auto told = std::min(difference.operations.size(), kMostOperationsTold);
  for (const OperationChange& change : std::span(difference.operations).first(told)) {
    if (change.notable) {
      summary.push_back(operation_sentence(change));
    }
  }
  std::vector<std::string> settings;
  settings.reserve(difference.settings.size());
  for (const SettingChange& change : difference.settings) {
    settings.push_back(change.name);
  }
  if (!settings.empty()) {
    summary.push_back("Changed: " + list_text(settings) + '.');
  }
  if (summary.empty()) {
    summary.emplace_back("Nothing notable changed between the two runs.");
  }
  return summary;
}

}  // namespace nccltap::report
