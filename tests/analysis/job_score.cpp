#include "tests/analysis/job_score.h"

#include <unistd.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

#include "analysis/analyse.h"
#include "journal/reader.h"
#include "tests/analysis/job_journals.h"
#include "tests/analysis/job_model.h"

namespace nccltap::jobs {
namespace {

using analysis::Cause;
using analysis::FindingKind;

std::vector<int> culprits_of(const JobPlan& plan) {
  if (plan.is_healthy() || plan.fault == Fault::network_stuck) {
    return {};
  }
  if (plan.fault != Fault::slow_group) {
    return {plan.culprit};
  }
  const Membership group = membership(plan, plan.culprit, slow_axis(plan));
  std::vector<int> members(group.size);
  for (int member = 0; member < group.size; ++member) {
    members[member] = group.first + (member * group.stride);
  }
  return members;
}

std::vector<FindingKind> kinds_of(const JobPlan& plan) {
  if (plan.is_chronic()) {
    if (plan.sets_in()) {
      return {FindingKind::straggler, FindingKind::slowdown};
    }
    return plan.every > 1 ? std::vector{FindingKind::straggler, FindingKind::incident}
                          : std::vector{FindingKind::straggler};
  }
  if (plan.fault == Fault::slow_group) {
    if (!has_siblings(plan)) {
      return {FindingKind::slowdown};
    }
    return plan.sets_in() ? std::vector{FindingKind::slow_group, FindingKind::slowdown}
                          : std::vector{FindingKind::slow_group};
  }
  if (plan.fault == Fault::pause) {
    return {FindingKind::incident};
  }
  return {plan.hangs() ? FindingKind::hang : FindingKind::mismatch};
}

std::vector<Cause> causes_of(const JobPlan& plan) {
  // A host that waits for its GPU is late when that is. Only a record of its waits tells which came
  // first, and before a step's first launch that merges two waits with what lies between them.
  const bool is_late = plan.fault == Fault::late_cpu || plan.fault == Fault::pause;
  if (plan.host_waits && (is_late || plan.fault == Fault::late_gpu) &&
      (!plan.records_waits || (is_late && plan.position == 0))) {
    return {Cause::cpu_late, Cause::gpu_busy};
  }
  switch (plan.fault) {
    case Fault::late_cpu:
    case Fault::pause:
      return {Cause::cpu_late};
    case Fault::late_gpu:
      return {Cause::gpu_busy};
    case Fault::late_in_call:
      return {Cause::inside_call};
    case Fault::slow_group:
      return {Cause::slow_transfer};
    case Fault::mismatch:
      return {Cause::count};
    case Fault::never_calls:
      return {Cause::never_called, Cause::unmatched_transfer};
    case Fault::gpu_stuck:
      return {Cause::queued_behind_gpu_work};
    case Fault::stuck_in_call:
      return {Cause::stuck_in_call};
    case Fault::dies:
      return {Cause::died};
    default:
      return {Cause::all_entered};
  }
}

// A slowdown may name a group by its communicator alone, and need not name the only one.
bool points_at_group(const JobPlan& plan, const analysis::Finding& finding) {
  return plan.fault == Fault::slow_group && finding.kind == FindingKind::slowdown &&
         finding.ranks.empty() &&
         (!has_siblings(plan) ||
          finding.comm == membership(plan, plan.culprit, slow_axis(plan)).id);
}

// A record that is sampled or cut short may show only one or two collections of garbage. Such a
// pause did happen, and nothing in the record says that it is common.
bool is_lone_collection(const JobPlan& plan, const analysis::Finding& finding) {
  const bool is_partial = plan.sample > 1 || (plan.fault != Fault::none && !plan.slows());
  return is_partial && finding.kind == FindingKind::incident &&
         collects_garbage(plan, finding.ranks.front());
}

}  // namespace

analysis::Result analyse_job(const JobPlan& plan, int threads) {
  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / ("nccltap-seeded-job-" + std::to_string(getpid()));
  std::deque<journal::Reader> readers;
  std::vector<RowSource*> sources;
  for (const std::filesystem::path& file : write_journals(plan, folder)) {
    sources.push_back(&readers.emplace_back(file));
  }
  const std::vector<analysis::Run> runs = analysis::find_runs(sources);
  analysis::Result result = analysis::analyse(runs.back(), {.threads = threads});
  std::filesystem::remove_all(folder);
  if (runs.size() != 1) {
    throw std::logic_error("one job was taken for " + std::to_string(runs.size()) + " runs");
  }
  return result;
}

Score score(const JobPlan& plan, const analysis::Result& result) {
  const std::vector<int> culprits = culprits_of(plan);
  const std::vector<FindingKind> kinds = kinds_of(plan);
  const std::vector<Cause> causes = causes_of(plan);
  std::vector<analysis::Finding> findings = result.findings;
  std::erase_if(findings, [&](const analysis::Finding& finding) {
    return is_lone_collection(plan, finding);
  });
  Score score{.is_right = plan.is_healthy() && findings.empty()};
  score.cause_is_right = score.is_right;
  for (const analysis::Finding& finding : findings) {
    score.blames_innocent =
        score.blames_innocent || !std::ranges::includes(culprits, finding.ranks);
    if (!plan.is_healthy() && !score.is_right && std::ranges::count(kinds, finding.kind) > 0 &&
        (finding.ranks == culprits || points_at_group(plan, finding))) {
      score.is_right = true;
      score.cause_is_right = std::ranges::count(causes, finding.cause) > 0;
      score.cost_ns = finding.cost ? std::optional(finding.cost->ns) : std::nullopt;
    }
  }
  return score;
}

}  // namespace nccltap::jobs
