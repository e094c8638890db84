#include "analysis/delay/model.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "analysis/delay/inferred_waits.h"
#include "analysis/delay/thresholds.h"
#include "analysis/delay/unseen_meetings.h"
#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis::delay {
namespace {

int give_places(const Stages& stages, std::span<Timeline> timelines) {
  std::map<std::tuple<int, std::uint64_t, int>, int> firsts;
  int places = 0;
  for (Timeline& timeline : timelines) {
    for (RankStep& step : timeline.steps) {
      if (step.is_timed) {
        const auto [first, is_new] =
            firsts.try_emplace({stages.stage_of(step.rank), step.calls, step.launches}, places);
        places += is_new ? step.launches : 0;
        step.place = first->second + step.position;
      }
    }
  }
  return places;
}

// Gives the launches their places and waits, and says whether those had to be inferred.
bool complete_waits(const Stages& stages, KeptRun& run) {
  const std::span<Timeline> timelines = run.timelines;
  const int places = give_places(stages, timelines);
  const bool is_inferred = std::ranges::any_of(timelines, [](const Timeline& timeline) {
    const auto unjoined = std::ranges::count(timeline.launches, JoinedBy::none, &Launch::joined_by);
    return 2 * unjoined > std::ssize(timeline.launches);
  });
  if (is_inferred) {
    if (stages.count() > 1) {
      add_unseen_meetings(stages, run);
    }
    infer_waits(timelines, places);
  }
  return is_inferred;
}

// Its launches may hold compute up into the next step, so those on either side are asked too.
void measure_step(const Model& model, std::span<const Launch> launches, RankStep& step) {
  const bool is_inferred = model.is_inferred;
  step.own = step.length();
  // Errors of polling cancel out, but for launches that were too short for it.
  float latest_look = 0;
  std::optional<std::uint32_t> side_stream;
  const int end = std::min(step.first + (2 * step.count), static_cast<int>(launches.size()));
  for (int index = std::max(step.first - step.count, 0); index < end; ++index) {
    const Launch& launch = launches[index];
    const double overlap =
        std::min(launch.end, step.end) - std::max(launch.end - launch.exposed, step.begin);
    step.own -= std::max(overlap, 0.0);
    if (index >= step.first && index < step.first + step.count) {
      const double hidden = launch.end - launch.arrival + launch.unseen_wait - launch.exposed;
      step.doubt += (launch.is_too_short && !launch.ends_with_peers ? launch.doubt() : 0) +
                    (is_inferred ? hidden : 0);
      latest_look = std::max(latest_look, launch.doubt());
      // A pipeline's transfers are sure to be waited for, and a ring's are not.
      const bool is_unsure = is_inferred && !(launch.is_transfer && model.stages.count() > 1);
      step.unsure_wait += is_unsure ? launch.met - launch.arrival : 0;
      if (is_unsure && !launch.is_on_default_stream) {
        step.has_unsure_joins = step.has_unsure_joins || launch.is_transfer ||
                                side_stream.value_or(launch.stream) != launch.stream;
        side_stream = launch.stream;
      }
    }
  }
  step.doubt += latest_look;
}

// Returns the stage's steps that can be judged, by their ends.
std::vector<RankStep*> measure_steps(const Model& model, int stage, std::span<Timeline> timelines) {
  std::vector<RankStep*> judged;
  for (const int rank : model.stages.ranks_in(stage)) {
    for (RankStep& step : timelines[rank].steps) {
      const JobStep* const of_job = step.is_whole ? model.sample.step_at(step.middle()) : nullptr;
      if (of_job != nullptr && of_job->weight > 0) {
        step.weight = of_job->weight;
        measure_step(model, timelines[rank].launches, step);
        judged.push_back(&step);
      }
    }
  }
  std::ranges::stable_sort(judged, {}, &RankStep::end);
  return judged;
}

// Sets the excess over the others of each step that has no cohort yet.
void compare(std::span<RankStep* const> steps) {
  const double least_own = std::ranges::min(steps, {}, &RankStep::own)->own;
  const double least_doubt = std::ranges::min(steps, {}, &RankStep::doubt)->doubt;
  const double least_wait = std::ranges::min(steps, {}, &RankStep::unsure_wait)->unsure_wait;
  // Times that are less sure than others get the benefit of the difference.
  const auto sure_own = [&](const RankStep* step) {
    return std::max(step->own - (step->doubt - least_doubt), least_own);
  };
  std::vector<double> owns(steps.size());
  std::ranges::transform(steps, owns.begin(), sure_own);
  const MedianOfOthers usual(owns);
  for (RankStep* const step : steps) {
    if (step->cohort != kNobody) {
      continue;
    }
    step->excess = sure_own(step) - usual.without(sure_own(step));
    if (step->has_unsure_joins && step->unsure_wait - least_wait > kLeastShare * step->length()) {
      step->excess = std::min(step->excess, 0.0);
    }
  }
}

void compare_with_its_past(Timeline& timeline) {
  std::map<int, std::vector<RankStep*>> by_place;
  for (RankStep& step : timeline.steps) {
    if (step.weight > 0) {
      by_place[step.place].push_back(&step);
    }
  }
  for (const auto& [place, steps] : by_place) {
    if (steps.size() > 1) {
      compare(steps);
      std::vector<double> excesses(steps.size());
      std::ranges::transform(steps, excesses.begin(), &RankStep::excess);
      const double healthy = quantile_of(std::move(excesses), kHealthyQuantile);
      for (RankStep* const step : steps) {
        step->excess -= step->cohort == kNobody ? healthy : 0;
      }
    }
  }
}

// Records may begin at different steps, so numbers cannot tell which steps are the same. Time can.
std::vector<Cohort> find_cohorts(const Model& model, std::span<Timeline> timelines) {
  std::vector<Cohort> cohorts;
  std::set<int> alone;
  for (int stage = 0; stage < model.stages.count(); ++stage) {
    std::vector<std::vector<RankStep*>> together;
    std::map<int, std::size_t> latest_by_place;
    for (RankStep* const step : measure_steps(model, stage, timelines)) {
      const auto [latest, is_new] = latest_by_place.try_emplace(step->place);
      if (is_new || step->middle() >= together[latest->second].front()->end) {
        latest->second = together.size();
        together.emplace_back();
      }
      together[latest->second].push_back(step);
    }
    for (const std::vector<RankStep*>& steps : together) {
      if (steps.size() == 1) {
        alone.insert(steps.front()->rank);
        continue;
      }
      compare(steps);
      Cohort& cohort = cohorts.emplace_back(Cohort{.steps = {steps.begin(), steps.end()}});
      for (RankStep* const step : steps) {
        step->cohort = static_cast<int>(cohorts.size()) - 1;
        cohort.length += step->length() / static_cast<double>(steps.size());
      }
    }
  }
  for (const int rank : alone) {
    compare_with_its_past(timelines[rank]);
  }
  return cohorts;
}

}  // namespace

Model::Model(const ScannedJob& scanned, const Stages& its_stages, KeptRun run)
    : run_(std::move(run)),
      job(scanned),
      stages(its_stages),
      sample(run_.sample),
      is_inferred(complete_waits(stages, run_)),
      graph(run_, job.workers),
      cohorts(find_cohorts(*this, run_.timelines)) {}

bool Model::is_usable() const {
  return std::ranges::any_of(sample.steps,
                             [](const JobStep& step) { return step.replay_weight > 0; });
}

Wins Model::replay(Changes changes, bool transfers_wait) const {
  const std::vector<float> later = graph.replay(std::move(changes), transfers_wait);
  const Timeline& leader = timelines()[sample.leader];
  const auto later_at = [&](int launch) { return later[leader.launches[launch].node + 1]; };
  Wins wins;
  for (const RankStep& kept : leader.steps) {
    const JobStep* const step = kept.is_whole ? sample.step_at(kept.middle()) : nullptr;
    if (step != nullptr && !leader.launches[kept.first].is_after_break) {
      wins.by_step.emplace_back(step,
                                later_at(kept.first - 1) - later_at(kept.first + kept.count - 1));
    }
  }
  return wins;
}

Cost Wins::mean(Period period) const {
  double steps = 0;
  double time = 0;
  double won = 0;
  for (const auto& [step, win] : by_step) {
    const double weight = period.holds(step->middle()) ? step->replay_weight : 0;
    steps += weight;
    time += weight * step->length();
    won += weight * win;
  }
  return steps > 0 ? Cost{won / steps, won / time} : Cost{};
}

double Wins::total() const {
  double won = 0;
  for (const auto& [step, win] : by_step) {
    won += win;
  }
  return won;
}

Wins Wins::operator-(const Wins& part) const {
  Wins rest = *this;
  for (std::size_t index = 0; index < by_step.size(); ++index) {
    rest.by_step[index].second -= part.by_step[index].second;
  }
  return rest;
}

}  // namespace nccltap::analysis::delay
