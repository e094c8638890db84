#include "tests/analysis/job_score.h"

#include <unistd.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <utility>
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
  if (plan.fault <= Fault::killed || plan.fault == Fault::network_stuck) {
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

std::pair<FindingKind, std::vector<Cause>> expected_of(const JobPlan& plan) {
  switch (plan.fault) {
    case Fault::late_cpu:
      return {FindingKind::straggler, {Cause::cpu_late}};
    case Fault::late_gpu:
      // A host that waits for its slow GPU does call late.
      return {FindingKind::straggler, {plan.host_waits ? Cause::cpu_late : Cause::gpu_busy}};
    case Fault::late_in_call:
      return {FindingKind::straggler, {Cause::inside_call}};
    case Fault::slow_group:
      return {FindingKind::slow_group, {Cause::slow_transfer}};
    case Fault::pause:
      return {FindingKind::incident, {Cause::cpu_late}};
    case Fault::mismatch:
      return {FindingKind::mismatch, {Cause::count}};
    case Fault::never_calls:
      return {FindingKind::hang, {Cause::never_called, Cause::unmatched_transfer}};
    case Fault::gpu_stuck:
      return {FindingKind::hang, {Cause::queued_behind_gpu_work}};
    case Fault::stuck_in_call:
      return {FindingKind::hang, {Cause::stuck_in_call}};
    case Fault::dies:
      return {FindingKind::hang, {Cause::died}};
    default:
      return {FindingKind::hang, {Cause::all_entered}};
  }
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
  const auto [kind, causes] = expected_of(plan);
  const bool is_healthy = plan.fault <= Fault::killed;
  Score score{.is_right = is_healthy && result.findings.empty()};
  score.cause_is_right = score.is_right;
  for (const analysis::Finding& finding : result.findings) {
    score.blames_innocent =
        score.blames_innocent || !std::ranges::includes(culprits, finding.ranks);
    if (!is_healthy && finding.kind == kind && finding.ranks == culprits) {
      score.is_right = true;
      score.cause_is_right = std::ranges::count(causes, finding.cause) > 0;
    }
  }
  return score;
}

}  // namespace nccltap::jobs
