#include "analysis/delay/step_views.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <map>
#include <set>
#include <utility>
#include <variant>
#include <vector>

#include "analysis/delay/critical_path.h"
#include "analysis/run/mentions.h"

namespace nccltap::analysis::delay {
namespace {

constexpr std::size_t kMostLaunchesInViews = 36'000;
constexpr std::size_t kLeastViewRows = 8;
constexpr std::size_t kMostViewRows = 64;
// Where a job has no steps, each launch is one, and a view shows up to this many in a row.
constexpr int kLaunchesWithoutSteps = 32;

// Of the kept steps in that period, a usual one of the median length. Null if there is none.
const JobStep* median_step(const StepSample& sample, Period period) {
  std::vector<const JobStep*> steps;
  for (const JobStep& step : sample.steps) {
    if (step.weight > 0 && step.is_usual && period.holds(step.middle())) {
      steps.push_back(&step);
    }
  }
  std::ranges::stable_sort(steps, {}, &JobStep::length);
  // Rare kinds of step are kept more often than they occur.
  double below = 0;
  for (const JobStep* const step : steps) {
    below += step->weight / 2;
  }
  const auto median = std::ranges::find_if(
      steps, [&](const JobStep* step) { return (below -= step->weight) <= 0; });
  return median == steps.end() ? nullptr : *median;
}

// Of the steps in which the rank is slow, the one of the median excess.
const JobStep* stragglers_step(const Model& model, int rank, const StragglerEvidence& straggler) {
  const auto [from, until] =
      straggler.from_and_until_ns.value_or(std::pair(Period{}.from, Period{}.until));
  std::vector<const RankStep*> steps;
  for (const RankStep& step : model.timelines()[rank].steps) {
    if (step.weight > 0 && Period{from, until}.holds(step.middle())) {
      steps.push_back(&step);
    }
  }
  std::ranges::stable_sort(steps, std::greater{}, &RankStep::excess);
  const auto slow_steps = static_cast<std::size_t>(std::ssize(steps) / straggler.every);
  return steps.empty() ? nullptr : model.sample.step_at(steps[slow_steps / 2]->middle());
}

// Null for a hang, and where the step was not kept.
const JobStep* step_of_finding(const Model& model, const Finding& finding) {
  const StepSample& sample = model.sample;
  if (const auto* const straggler = std::get_if<StragglerEvidence>(&finding.evidence)) {
    return stragglers_step(model, model.job.layout.rank_numbered(finding.ranks.front()),
                           *straggler);
  }
  if (const auto* const slowdown = std::get_if<SlowdownEvidence>(&finding.evidence)) {
    return median_step(sample, {.from = slowdown->since_start_ns});
  }
  if (finding.kind == FindingKind::slow_group) {
    return median_step(sample, {});
  }
  if (finding.kind == FindingKind::hang || !finding.time_ns) {
    return nullptr;
  }
  auto time = static_cast<double>(*finding.time_ns - model.job.clocks.unix_ns(0));
  if (finding.kind == FindingKind::incident) {
    time += std::get<Holdup>(finding.parties.front().detail).length_ns / 2;
  }
  const JobStep* const step = sample.step_at(time);
  return step != nullptr && step->weight > 0 ? step : nullptr;
}

// The step, lengthened by the kept ones that lead up to it.
JobStep with_steps_before(const StepSample& sample, const JobStep& last, int most) {
  JobStep span = last;
  for (const JobStep* step = &last; step != sample.steps.data() && span.launches < most;) {
    if (--step; step->weight == 0 || step->end != span.begin) {
      break;
    }
    span.begin = step->begin;
    span.launches += step->launches;
  }
  return span;
}

// Launches that end within the same `width` become one, which has the sums of their times and the
// name of the longest. Leaving some out would draw their time as work.
std::vector<StepView::Launch> put_together(std::vector<StepView::Launch> launches, double width) {
  std::ranges::stable_sort(launches, {}, &StepView::Launch::end);
  std::vector<StepView::Launch> fewer;
  double longest = 0;
  for (StepView::Launch launch : launches) {
    const double length = launch.end - launch.arrival;
    if (fewer.empty() || std::floor(launch.end / width) != std::floor(fewer.back().end / width)) {
      fewer.push_back(launch);
      longest = length;
      continue;
    }
    const StepView::Launch before = fewer.back();
    StepView::Launch& sum = fewer.back() = length > longest ? launch : before;
    longest = std::max(longest, length);
    sum.end = launch.end;
    sum.arrival = launch.arrival - (before.end - before.arrival);
    sum.met = launch.met - (before.end - before.met);
    sum.exposed = launch.exposed + before.exposed;
    sum.launches = before.launches + 1;
  }
  return fewer;
}

// A leg takes in those after it until it is that long.
std::vector<StepView::Leg> put_together(std::span<const StepView::Leg> legs, double width) {
  std::vector<StepView::Leg> fewer;
  for (const StepView::Leg& leg : legs) {
    if (fewer.empty() || fewer.back().until - fewer.back().from >= width) {
      fewer.push_back(leg);
    } else {
      fewer.back().rank = leg.until - leg.from >= width ? leg.rank : fewer.back().rank;
      fewer.back().until = leg.until;
    }
  }
  return fewer;
}

// A quarter each at most: the finding's ranks, the neighbours of the first on its host, and those
// longest on the critical path. The rest are spread over the job.
std::set<int> ranks_to_show(const Layout& layout, std::span<const int> of_finding,
                            std::span<const StepView::Leg> path, std::size_t most) {
  std::set<int> shown;
  const auto add = [&](const std::vector<int>& ranks, std::size_t more) {
    const std::size_t limit = std::min(shown.size() + more, most);
    for (auto rank = ranks.begin(); rank != ranks.end() && shown.size() < limit; ++rank) {
      shown.insert(*rank);
    }
  };
  std::vector<int> named;
  for (const int global : of_finding) {
    if (const int rank = layout.rank_numbered(global); rank != kNobody) {
      named.push_back(rank);
    }
  }
  const auto ranks = static_cast<int>(layout.ranks.size());
  std::vector<int> neighbours;
  for (int rank = 0; rank < ranks && !named.empty(); ++rank) {
    if (layout.ranks[rank].host == layout.ranks[named.front()].host) {
      neighbours.push_back(rank);
    }
  }
  std::map<int, double> time_on_path;
  std::vector<int> critical;
  for (const StepView::Leg& leg : path) {
    time_on_path[leg.rank] += leg.until - leg.from;
    critical.push_back(leg.rank);
  }
  std::ranges::stable_sort(critical, std::greater{}, [&](int rank) { return time_on_path[rank]; });
  add(named, most / 4);
  add(neighbours, most / 4);
  add(critical, most / 4);

  std::vector<int> others;
  for (int rank = 0; rank < ranks; ++rank) {
    if (!shown.contains(rank)) {
      others.push_back(rank);
    }
  }
  const std::size_t picks = std::min(most - shown.size(), others.size());
  for (std::size_t pick = 0; pick < picks; ++pick) {
    shown.insert(others[pick * others.size() / picks]);
  }
  return shown;
}

class ViewMaker {
 public:
  ViewMaker(const Model& model, StackPool& pool, const JobStep& step)
      : model_(model),
        layout_(model.job.layout),
        pool_(pool),
        step_(step),
        view_{.step = step.number,
              .start_ns = model.job.clocks.unix_ns(step.begin),
              .length = step.length(),
              .is_inferred = model.is_inferred} {}

  StepView make(std::span<const int> ranks_of_finding, std::size_t most_launches) && {
    view_.critical_path = critical_path_of(model_, step_);
    const std::size_t rows =
        std::clamp(most_launches / (step_.launches + 1), kLeastViewRows, kMostViewRows);
    const std::set<int> ranks = ranks_to_show(layout_, ranks_of_finding, view_.critical_path, rows);
    const std::size_t most_in_row = std::max<std::size_t>(most_launches / ranks.size(), 1);
    for (const int rank : ranks) {
      add_row(rank, most_in_row);
    }
    if (view_.critical_path.size() > most_in_row) {
      view_.critical_path =
          put_together(view_.critical_path, view_.length / static_cast<double>(most_in_row));
    }
    for (StepView::Leg& leg : view_.critical_path) {
      leg = {layout_.ranks[leg.rank].global, leg.from - step_.begin, leg.until - step_.begin};
    }
    return std::move(view_);
  }

 private:
  void add_row(int rank, std::size_t most) {
    const StackNumbers& stacks = pool_.add(layout_.process_of(rank));
    std::vector<StepView::Launch> launches;
    for (const Launch& launch : model_.timelines()[rank].launches) {
      if (launch.end <= step_.begin || launch.arrival > step_.end) {
        continue;
      }
      launches.push_back(
          {.call = number_of_call(launch, stacks.of(launch.stack)),
           .seq = own_seq(launch.seq),
           .arrival = launch.arrival - step_.begin,
           .met = std::max(std::min(launch.met, launch.end), launch.arrival) - step_.begin,
           .end = launch.end - step_.begin,
           .exposed = launch.exposed});
      if (launch.is_matched && (launch.is_replay || !launch.is_opaque)) {
        launches.back().last_rank = layout_.ranks[last_rank_of(model_, launch)].global;
      }
    }
    if (launches.size() > most) {
      launches = put_together(std::move(launches), view_.length / static_cast<double>(most));
    }
    view_.rows.push_back({.rank = layout_.ranks[rank].global, .launches = std::move(launches)});
  }

  std::size_t number_of_call(const Launch& launch, std::optional<std::int64_t> stack) {
    const auto [site, is_new_stack] = sites_.try_emplace(stack);
    if (is_new_stack && stack) {
      site->second = leading_site_of(python_frames_of(pool_.stacks(), *stack));
    }
    const auto [call, is_new] = numbers_.try_emplace({.op = launch.op,
                                                      .calls = launch.calls,
                                                      .bytes = rounded(launch.bytes),
                                                      .comm = layout_.groups[launch.group].id,
                                                      .site = site->second,
                                                      .is_replay = launch.is_replay},
                                                     view_.calls.size());
    if (is_new) {
      view_.calls.push_back(call->first);
    }
    return call->second;
  }

  const Model& model_;
  const Layout& layout_;
  StackPool& pool_;
  JobStep step_;
  StepView view_;
  std::map<std::optional<std::int64_t>, std::optional<Site>> sites_;
  std::map<StepView::Call, std::size_t> numbers_;
};

}  // namespace

void add_step_views(const Model& model, StackPool& pool, Result& result) {
  std::vector<std::pair<std::optional<std::size_t>, const JobStep*>> chosen{
      {std::nullopt, median_step(model.sample, {})}};
  for (std::size_t index = 0; index < result.findings.size(); ++index) {
    chosen.emplace_back(index, step_of_finding(model, result.findings[index]));
  }
  std::erase_if(chosen, [](const auto& choice) { return choice.second == nullptr; });
  for (const auto& [finding, step] : chosen) {
    const JobStep span =
        with_steps_before(model.sample, *step, result.steps ? 0 : kLaunchesWithoutSteps);
    const std::vector<int> ranks = finding ? result.findings[*finding].ranks : std::vector<int>();
    result.step_views.push_back(
        ViewMaker(model, pool, span).make(ranks, kMostLaunchesInViews / chosen.size()));
    result.step_views.back().finding = finding;
  }
}

}  // namespace nccltap::analysis::delay
