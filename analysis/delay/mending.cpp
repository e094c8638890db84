#include "analysis/delay/mending.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <set>

#include "analysis/delay/thresholds.h"

namespace nccltap::analysis::delay {
namespace {

// More peers would take longer, and hardly move a quantile.
constexpr std::size_t kMostExamples = 8;

// At its quickest, a thread needs less than this to wake from a wait, even on a busy machine.
constexpr float kWakingUp = 300e3;

void add_gaps(const Model& model, int rank, const StepChoice& is_chosen, std::vector<Gap>& gaps) {
  model.for_own_work(rank, [&](const Gap& gap, const RankStep& step) {
    if (is_chosen(step)) {
      gaps.push_back(gap);
    }
  });
}

// In the same steps, of peers that are not slow themselves, spread over the stage.
std::vector<Gap> gaps_of_peers(const Model& model, const Suspects& suspects, int rank,
                               const StepChoice& is_chosen) {
  std::set<int> slow;
  std::set<const RankStep*> pauses;
  for (const Suspect& suspect : suspects.named) {
    if (suspect.pattern) {
      slow.insert(suspect.rank);
    }
    pauses.insert(suspect.pauses.begin(), suspect.pauses.end());
  }
  std::vector<int> peers = model.stages.ranks_in(model.stages.stage_of(rank));
  std::erase(peers, rank);
  // All may be slow, each at a place of its own.
  if (const auto is_slow = [&](int peer) { return slow.contains(peer); };
      !std::ranges::all_of(peers, is_slow)) {
    std::erase_if(peers, is_slow);
  }
  std::set<int> cohorts;
  for (const RankStep& step : model.timelines()[rank].steps) {
    if (step.cohort != kNobody && is_chosen(step)) {
      cohorts.insert(step.cohort);
    }
  }
  std::vector<Gap> gaps;
  const std::size_t examples = std::min(peers.size(), kMostExamples);
  for (std::size_t example = 0; example < examples; ++example) {
    add_gaps(
        model, peers[((2 * example) + 1) * peers.size() / (2 * examples)],
        [&](const RankStep& step) {
          return cohorts.contains(step.cohort) && !pauses.contains(&step);
        },
        gaps);
  }
  std::ranges::sort(gaps);
  return gaps;
}

// A host that waits for its slow GPU is late too, so the GPU's gaps are asked first.
// `changed` has the gap of each change in the repair. The excess and length are of the steps.
void explain(const Timeline& timeline, std::span<const Gap> changed, double excess, double length,
             const std::set<int>& keys_without_work, Mending& mending) {
  std::map<Cause, double> lost;
  double in_unsure_waits = 0;
  float most = 0;
  for (std::size_t index = 0; index < changed.size(); ++index) {
    const Gap& gap = changed[index];
    const float change = mending.repair[index].second;
    const RankStep& step = timeline.steps[gap.step];
    const Cause on_host = gap.point() == Point::returned ? Cause::inside_call : Cause::cpu_late;
    const bool is_unsure = gap.point() == Point::sync && keys_without_work.contains(gap.key);
    double& part = is_unsure ? in_unsure_waits : lost[gap.is_on_gpu() ? Cause::gpu_busy : on_host];
    part -= step.weight > 0 ? change : 0;
    if (mending.delayed == nullptr || change < most) {
      most = change;
      mending.delayed = &timeline.launches[step.first + gap.place() - step.place];
    }
  }
  // A call that takes no time was not seen: a converted trace may give it the GPU's start.
  if (mending.delayed == nullptr || mending.delayed->called == mending.delayed->returned) {
    return;
  }
  // Where its peers wait for no work at all, a long wait is a thread that woke late. But if its GPU
  // then has less to do than theirs, it waited for kernels that they leave running.
  const bool holds_work = -lost[Cause::gpu_busy] > kLeastShare * length;
  lost[holds_work ? Cause::gpu_busy : Cause::cpu_late] += in_unsure_waits;
  const Cause on_host =
      lost[Cause::inside_call] > lost[Cause::cpu_late] ? Cause::inside_call : Cause::cpu_late;
  mending.cause =
      lost[Cause::gpu_busy] >= kMostOfIt * std::min(excess, lost[Cause::gpu_busy] + lost[on_host])
          ? Cause::gpu_busy
          : on_host;
}

}  // namespace

Mending mend(const Model& model, const Suspects& suspects, int rank, const StepChoice& is_chosen) {
  const std::vector<Gap> healthy = gaps_of_peers(model, suspects, rank, is_chosen);
  std::vector<Gap> own;
  std::vector<Gap> other_steps;
  add_gaps(model, rank, is_chosen, own);
  add_gaps(model, rank, std::not_fn(is_chosen), other_steps);
  std::ranges::sort(own);
  std::ranges::sort(other_steps);
  Mending mending;
  std::vector<Gap> changed;
  std::set<int> keys_without_work;
  for (auto first = own.begin(); first != own.end();) {
    const std::span<const Gap> mine(first,
                                    std::ranges::upper_bound(own, first->key, {}, &Gap::key));
    std::span<const Gap> theirs = std::ranges::equal_range(healthy, first->key, {}, &Gap::key);
    if (theirs.empty()) {
      theirs = std::ranges::equal_range(other_steps, first->key, {}, &Gap::key);
    }
    if (!theirs.empty() && theirs[theirs.size() / 10].length <= kWakingUp) {
      keys_without_work.insert(first->key);
    }
    for (std::size_t index = 0; index < mine.size() && !theirs.empty(); ++index) {
      const float like = theirs[((2 * index) + 1) * theirs.size() / (2 * mine.size())].length;
      // A peer's own pause is nothing to take over.
      const float most = std::max(mine[index].length, theirs[theirs.size() / 2].length);
      changed.push_back(mine[index]);
      mending.repair.emplace_back(mine[index].node, std::min(like, most) - mine[index].length);
    }
    first += std::ssize(mine);
  }
  double excess = 0;
  double length = 0;
  for (const RankStep& step : model.timelines()[rank].steps) {
    excess += is_chosen(step) ? step.excess : 0;
    length += is_chosen(step) ? step.length() : 0;
  }
  explain(model.timelines()[rank], changed, excess, length, keys_without_work, mending);
  return mending;
}

Repair scaled_transfers(const Model& model, int group, double factor, Period period) {
  Repair repair;
  const Layout& layout = model.job.layout;
  for (const int endpoint : layout.groups[group].endpoints) {
    for (const Launch& launch : model.timelines()[layout.endpoints[endpoint].rank].launches) {
      if (launch.group == group && launch.is_matched && period.holds(launch.end)) {
        repair.emplace_back(launch.node + 1, (factor - 1) * (launch.end - launch.met));
      }
    }
  }
  return repair;
}

}  // namespace nccltap::analysis::delay
