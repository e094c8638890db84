#include "analysis/delay/slow_groups.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <iterator>
#include <map>
#include <string>
#include <tuple>
#include <utility>

#include "analysis/delay/mending.h"
#include "analysis/delay/thresholds.h"
#include "analysis/numbers/arithmetic.h"
#include "analysis/run/mentions.h"
#include "model/bandwidth.h"

namespace nccltap::analysis::delay {
namespace {

// Fewer have no median to speak of.
constexpr std::int64_t kLeastTransfers = 3;
// Healthy links of one kind differ by a tenth or so, by route.
constexpr double kLeastRatio = 1.25;
// Members end in some order, so the shortest duration depends on which of them is steadily last.
constexpr double kLeastRatioBesideStraggler = 1.6;
// About a kernel's launch, by which the shortest operations differ anyway.
constexpr double kLeastExcess = 20e3;
// Where there are enough siblings to show their scatter, it must be this far outside that.
constexpr double kLeastSpreads = 4;
// Below a straggler's bar: a clearly slow link is a fault of the machine, however little it costs.
constexpr double kLeastShareOfRun = 0.005;
// In all. A few transfers lose this much to one time slice of a scheduler.
constexpr double kLeastCost = 10e6;
// More would take longer, and hardly move their median.
constexpr std::size_t kMostSiblingsAsked = 32;

// One communicator's transfers of one operation and size.
struct TransferSample {
  int group = 0;
  const OperationSizes* sizes = nullptr;
  const OperationTally* tally = nullptr;
  double median = 0;
  // Each has an error of its own under polling, or across hosts.
  double error = 0;
};

struct Slowness {
  // Its slow operation that costs the most, with its siblings' median there.
  TransferSample worst;
  double usual = 0;
  double worst_cost = 0;
  int siblings = 0;
  // What all of its slow operations cost each member.
  double cost = 0;
};

bool share_a_rank(const Layout& layout, const ProcessGroup& one, int other) {
  return std::ranges::any_of(one.endpoints, [&](int endpoint) {
    const std::vector<int>& own = layout.ranks[layout.endpoints[endpoint].rank].endpoints;
    return std::ranges::any_of(own,
                               [&](int each) { return layout.endpoints[each].group == other; });
  });
}

void compare_with_siblings(const Layout& layout, const TransferSample& sample,
                           std::span<const TransferSample> alike, double least_ratio,
                           std::map<int, Slowness>& slow) {
  const ProcessGroup& group = layout.groups[sample.group];
  std::vector<double> medians;
  std::vector<double> errors;
  // An even spread of them, since neighbours may share the fault.
  const std::size_t stride = (alike.size() / kMostSiblingsAsked) | 1;
  for (std::size_t index = 0; index < alike.size(); index += stride) {
    const TransferSample& other = alike[index];
    // A group that crosses more hosts is slower by nature.
    if (layout.groups[other.group].hosts.size() >= group.hosts.size() &&
        !share_a_rank(layout, group, other.group)) {
      medians.push_back(other.median);
      errors.push_back(other.error);
    }
  }
  if (medians.empty()) {
    return;
  }
  const double usual = median_of(medians);
  const double excess = sample.median - usual;
  const double noise = medians.size() > 2 ? kLeastSpreads * scatter_of(medians) : 0;
  const auto steady = static_cast<double>(sample.tally->transfers.quantile(0.25));
  if (steady < least_ratio * usual ||
      excess < kLeastExcess + noise + sample.error + median_of(errors)) {
    return;
  }
  const double cost = excess * static_cast<double>(sample.tally->finished) / sample.tally->ranks;
  Slowness& slowness = slow[sample.group];
  slowness.cost += cost;
  if (cost > slowness.worst_cost) {
    slowness = {sample, usual, cost, static_cast<int>(medians.size()), slowness.cost};
  }
}

// Values that some member has and most ranks of the job do not.
std::vector<Party> unusual_settings(std::span<const Setting> settings,
                                    std::span<const int> members) {
  std::vector<Party> parties;
  for (const Setting& setting : settings) {
    std::vector<int> inside;
    std::ranges::set_intersection(setting.ranks, members, std::back_inserter(inside));
    const auto outside = [&](const Setting& other) {
      return std::ranges::count_if(
          other.ranks, [&](int rank) { return !std::ranges::binary_search(members, rank); });
    };
    const auto is_commoner = [&](const Setting& other) {
      return other.name == setting.name && outside(other) > outside(setting);
    };
    if (!inside.empty() && std::ranges::any_of(settings, is_commoner)) {
      parties.push_back({.role = Role::setting_differs,
                         .ranks = inside,
                         .detail = SettingValue{setting.name, setting.value}});
    }
  }
  return parties;
}

Finding describe(const ScannedJob& job, const Slowness& slowness,
                 std::span<const Setting> settings) {
  const Layout& layout = job.layout;
  const TransferSample& worst = slowness.worst;
  const ProcessGroup& group = layout.groups[worst.group];
  Finding finding{.kind = FindingKind::slow_group,
                  .cause = Cause::slow_transfer,
                  .ranks = layout.globals_of(group),
                  .comm = group.id,
                  .op = worst.sizes->name};
  const std::int64_t bytes = worst.tally->most_bytes;
  finding.evidence = SlowGroupEvidence{.comm = mention_of(layout, group),
                                       .bytes = bytes,
                                       .transfer_ns = worst.median,
                                       .siblings_transfer_ns = slowness.usual,
                                       .spans_hosts = group.hosts.size() > 1};
  finding.parties = unusual_settings(settings, finding.ranks);
  const double bus_bytes =
      static_cast<double>(bytes) * bus_factor(worst.sizes->op, group.size.value_or(0));
  finding.measures = {{"transfer_ns", worst.median},
                      {"siblings_transfer_ns", slowness.usual},
                      {"busbw_gbs", bus_bytes / worst.median},
                      {"siblings_busbw_gbs", bus_bytes / std::max(slowness.usual, 1.0)},
                      {"siblings", static_cast<double>(slowness.siblings)},
                      {"lost_share", slowness.cost / job.clocks.duration_ns()}};
  return finding;
}

std::map<int, Slowness> slowness_by_group(const ScannedJob& job, double least_ratio) {
  const Layout& layout = job.layout;
  std::map<std::tuple<std::size_t, Op, std::int64_t>, std::vector<TransferSample>> alike;
  for (const auto& [group, operations] : job.scan.operations.by_group()) {
    for (const OperationSizes& sizes : operations) {
      for (const auto& [bytes, tally] : sizes.by_size) {
        const std::int64_t samples = tally.transfers.count();
        // Calls in a bucket, or of unknown size, need not be alike.
        if (samples >= kLeastTransfers && bytes > 0 && !sizes.bucketed) {
          alike[{layout.groups[group].endpoints.size(), sizes.op, bytes}].push_back(
              {group, &sizes, &tally, static_cast<double>(tally.transfers.quantile(0.5)),
               tally.transfer_error_ns / static_cast<double>(samples)});
        }
      }
    }
  }
  std::map<int, Slowness> by_group;
  for (const auto& [key, samples] : alike) {
    const double quickest = std::ranges::min(samples, {}, &TransferSample::median).median;
    for (const TransferSample& sample : samples) {
      if (sample.median >= least_ratio * quickest) {
        compare_with_siblings(layout, sample, samples, least_ratio, by_group);
      }
    }
  }
  return by_group;
}

}  // namespace

void add_slow_groups(const Model& model, Repairs& mended, Result& result) {
  const ScannedJob& job = model.job;
  const bool has_straggler =
      std::ranges::count(result.findings, FindingKind::straggler, &Finding::kind) > 0;
  const std::map<int, Slowness> by_group =
      slowness_by_group(job, has_straggler ? kLeastRatioBesideStraggler : kLeastRatio);
  std::vector<const Slowness*> slow;
  for (const auto& [group, slowness] : by_group) {
    if (slowness.cost >= std::max(kLeastShareOfRun * job.clocks.duration_ns(), kLeastCost)) {
      slow.push_back(&slowness);
    }
  }
  std::ranges::stable_sort(slow, std::greater{}, &Slowness::cost);
  // All of a group's transfers get the pace of its siblings' in the worst operation.
  std::vector<Repair> repairs;
  for (const Slowness* const slowness : slow) {
    const TransferSample& worst = slowness->worst;
    mended.add(repairs.emplace_back(
        scaled_transfers(model, worst.group, slowness->usual / worst.median, {})));
  }
  for (std::size_t index = 0; index < std::min(slow.size(), kMostFindings); ++index) {
    Finding& finding = result.findings.emplace_back(describe(job, *slow[index], result.settings));
    if (model.is_usable()) {
      finding.cost = mended.wins_of(std::array{&repairs[index]}).mean();
    }
    if (slow.size() > 1 && index == 0) {
      finding.measures.push_back({"slow_groups", static_cast<double>(slow.size())});
    }
  }
}

}  // namespace nccltap::analysis::delay
