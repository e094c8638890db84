#include "analysis/diff.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <map>
#include <tuple>
#include <utility>

#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis {
namespace {

constexpr double kNotableChange = 0.1;

using OperationKey = std::tuple<std::string, std::optional<int>, std::optional<std::int64_t>>;

// Sums over the communicators of one size. Medians do not add, so theirs is a weighted mean.
struct Pooled {
  std::int64_t calls = 0;
  std::int64_t gpu_total_ns = 0;
  double timed = 0;
  double p50_ns = 0;
  double with_wait = 0;
  double with_transfer = 0;
  double wait_ns = 0;
  double transfer_ns = 0;

  void add(const OperationStats& stats) {
    calls += stats.calls;
    add_to(gpu_total_ns, stats.gpu_total_ns);
    if (stats.time) {
      timed += static_cast<double>(stats.timed);
      p50_ns += static_cast<double>(stats.timed) * static_cast<double>(stats.time->p50_ns);
    }
    const auto split = static_cast<double>(stats.with_wait);
    with_wait += split;
    with_transfer += stats.transfer_mean_ns ? split : 0;
    wait_ns += split * static_cast<double>(stats.wait_mean_ns.value_or(0));
    transfer_ns += split * static_cast<double>(stats.transfer_mean_ns.value_or(0));
  }

  [[nodiscard]] OperationSide side() const {
    OperationSide side{.calls = calls, .gpu_total_ns = gpu_total_ns};
    if (timed > 0) {
      side.mean_ns = rounded(static_cast<double>(gpu_total_ns) / timed);
      side.p50_ns = rounded(p50_ns / timed);
    }
    if (with_wait > 0) {
      side.wait_mean_ns = rounded(wait_ns / with_wait);
    }
    if (with_transfer > 0) {
      side.transfer_mean_ns = rounded(transfer_ns / with_transfer);
    }
    return side;
  }
};

std::map<OperationKey, Pooled> pool(const Result& result) {
  std::map<OperationKey, Pooled> pooled;
  for (const OperationStats& stats : result.operations) {
    pooled[{stats.op, stats.comm_size, stats.bytes}].add(stats);
  }
  return pooled;
}

template <typename Number>
std::optional<double> as_double(std::optional<Number> value) {
  return value ? std::optional(static_cast<double>(*value)) : std::nullopt;
}

std::optional<double> ratio_of(std::optional<std::int64_t> before,
                               std::optional<std::int64_t> after) {
  if (!before || !after || *before <= 0) {
    return std::nullopt;
  }
  return static_cast<double>(*after) / static_cast<double>(*before);
}

double moved_by(std::optional<std::int64_t> before, std::optional<std::int64_t> after) {
  return static_cast<double>(after.value_or(0)) - static_cast<double>(before.value_or(0));
}

// The GPU time that the change accounts for, whatever the runs' lengths.
double weight_of(const OperationChange& change) {
  if (change.before && change.after) {
    return std::abs(moved_by(change.before->mean_ns, change.after->mean_ns)) *
           static_cast<double>(change.after->calls);
  }
  return static_cast<double>(
      change.before.value_or(change.after.value_or(OperationSide{})).gpu_total_ns);
}

std::vector<OperationChange> compare_operations(const Result& before, const Result& after) {
  std::map<OperationKey, OperationChange> changes;
  for (const auto& [key, pooled] : pool(before)) {
    changes[key].before = pooled.side();
  }
  for (const auto& [key, pooled] : pool(after)) {
    changes[key].after = pooled.side();
  }
  std::vector<OperationChange> table;
  for (auto& [key, change] : changes) {
    std::tie(change.op, change.comm_size, change.bytes) = key;
    change.notable = true;
    if (change.before && change.after) {
      change.ratio = ratio_of(change.before->mean_ns, change.after->mean_ns);
      const double mean = change.ratio.value_or(1) - 1;
      const double median = ratio_of(change.before->p50_ns, change.after->p50_ns).value_or(1) - 1;
      change.notable =
          std::min(std::abs(mean), std::abs(median)) >= kNotableChange && mean * median > 0;
    }
    table.push_back(std::move(change));
  }
  std::ranges::stable_sort(table, std::greater{}, [](const OperationChange& change) {
    return std::pair(change.notable, weight_of(change));
  });
  return table;
}

std::vector<SettingChange> compare_settings(const Result& before, const Result& after) {
  std::map<std::string, SettingChange> all;
  const auto collect = [&](const Result& result, std::string SettingChange::*side) {
    for (const Setting& setting : result.settings) {
      std::string& values = all[setting.name].*side;
      values += values.empty() ? "" : ", ";
      values += setting.value.empty() ? "unset" : setting.value;
    }
  };
  collect(before, &SettingChange::before);
  collect(after, &SettingChange::after);
  std::vector<SettingChange> changes;
  for (auto& [name, change] : all) {
    if (change.before != change.after) {
      change.name = name;
      changes.push_back(std::move(change));
    }
  }
  return changes;
}

const Finding* same_finding_in(const Result& result, const Finding& finding) {
  const auto found = std::ranges::find_if(result.findings, [&](const Finding& candidate) {
    return candidate.kind == finding.kind && candidate.ranks == finding.ranks;
  });
  return found != result.findings.end() ? &*found : nullptr;
}

std::vector<Finding> findings_only_in(const Result& one, const Result& other) {
  std::vector<Finding> only;
  for (const Finding& finding : one.findings) {
    if (same_finding_in(other, finding) == nullptr) {
      only.push_back(finding);
    }
  }
  return only;
}

std::vector<KeptFinding> findings_in_both(const Result& before, const Result& after) {
  std::vector<KeptFinding> kept;
  for (const Finding& finding : after.findings) {
    if (const Finding* const earlier = same_finding_in(before, finding)) {
      kept.push_back({.before = *earlier, .after = finding});
    }
  }
  return kept;
}

std::optional<double> cost_of_losses(const Result& result, LossKind kind) {
  const auto found = std::ranges::find(result.losses, kind, &Loss::kind);
  return found != result.losses.end() ? std::optional(found->cost.ns) : std::nullopt;
}

std::vector<std::pair<std::string, std::optional<double>>> figures_of(const Result& result) {
  const Coverage& coverage = result.coverage;
  const std::optional<Steps>& steps = result.steps;
  Pooled all;
  for (const OperationStats& stats : result.operations) {
    all.add(stats);
  }
  const auto budget = [&result](std::int64_t Budget::*part) {
    return result.budget ? std::optional(static_cast<double>(*result.budget.*part)) : std::nullopt;
  };
  return {{"ranks", coverage.ranks_found},
          {"ops", static_cast<double>(coverage.ops)},
          {"duration_ns", as_double(coverage.duration_ns)},
          {"steps", steps ? std::optional(static_cast<double>(steps->count)) : std::nullopt},
          {"step_p50_ns", steps ? std::optional(static_cast<double>(steps->p50_ns)) : std::nullopt},
          {"budget_step_ns", budget(&Budget::step_ns)},
          {"budget_work_ns", budget(&Budget::work_ns)},
          {"budget_wait_ns", budget(&Budget::wait_ns)},
          {"budget_transfer_ns", budget(&Budget::transfer_ns)},
          {"uneven_work_cost_ns", cost_of_losses(result, LossKind::uneven_work)},
          {"heavy_stage_cost_ns", cost_of_losses(result, LossKind::heavy_stage)},
          {"pipeline_bubble_cost_ns", cost_of_losses(result, LossKind::pipeline_bubble)},
          {"exposed_transfer_cost_ns", cost_of_losses(result, LossKind::exposed_transfer)},
          {"communicating_share", steps ? steps->communicating_share : std::nullopt},
          {"wait_mean_ns", as_double(all.side().wait_mean_ns)},
          {"transfer_mean_ns", as_double(all.side().transfer_mean_ns)}};
}

}  // namespace

Difference compare(const Result& before, const Result& after) {
  Difference difference{.operations = compare_operations(before, after),
                        .settings = compare_settings(before, after),
                        .new_findings = findings_only_in(after, before),
                        .gone_findings = findings_only_in(before, after),
                        .kept_findings = findings_in_both(before, after)};
  const auto old_figures = figures_of(before);
  const auto new_figures = figures_of(after);
  for (std::size_t index = 0; index < old_figures.size(); ++index) {
    const auto& [name, old_value] = old_figures[index];
    if (const std::optional<double> new_value = new_figures[index].second; old_value || new_value) {
      difference.figures.push_back({.name = name, .before = old_value, .after = new_value});
    }
  }
  return difference;
}

}  // namespace nccltap::analysis
