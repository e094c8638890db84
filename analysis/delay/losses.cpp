#include "analysis/delay/losses.h"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <initializer_list>
#include <map>
#include <utility>
#include <vector>

#include "analysis/delay/thresholds.h"
#include "analysis/numbers/arithmetic.h"
#include "analysis/run/mentions.h"
#include "system/parallel.h"

namespace nccltap::analysis::delay {
namespace {

// In each step, each gap becomes the mean of its own and its peers'.
Changes evened(const Model& model, Changes changes) {
  struct Sum {
    float gaps = 0;
    float count = 0;
  };
  std::vector<std::vector<Sum>> by_cohort;
  by_cohort.reserve(model.cohorts.size());
  for (const Cohort& cohort : model.cohorts) {
    by_cohort.emplace_back(cohort.steps.front()->count * kPoints);
  }
  const auto for_each_gap = [&](const auto& visit) {
    for (int rank = 0; rank < std::ssize(model.timelines()); ++rank) {
      model.for_own_work(rank, [&](const Gap& gap, const RankStep& step) {
        if (step.cohort != kNobody) {
          visit(changes[gap.node], gap.length,
                by_cohort[step.cohort][gap.key - (step.place * kPoints)]);
        }
      });
    }
  };
  for_each_gap([](float change, float gap, Sum& sum) {
    sum = {sum.gaps + gap + change, sum.count + 1};
  });
  for_each_gap(
      [](float& change, float gap, const Sum& sum) { change = (sum.gaps / sum.count) - gap; });
  return changes;
}

// In each step, the GPUs of all stages get the same multiple of their usual work.
Changes evened_between_stages(const Model& model, Changes changes) {
  struct Mean {
    double sum = 0;
    double count = 0;

    void add(double value) { *this = {sum + value, count + 1}; }
    [[nodiscard]] double value() const { return std::max(sum / count, 1e-9); }
  };
  const auto counts = [](const Gap& gap, const RankStep& step) {
    return gap.is_on_gpu() && step.weight > 0;
  };
  // Each rank's work in each step, over its mean in such steps.
  std::vector<std::vector<double>> multiples;
  std::map<const JobStep*, Mean> common;
  for (int rank = 0; rank < std::ssize(model.timelines()); ++rank) {
    const std::vector<RankStep>& steps = model.timelines()[rank].steps;
    std::vector<double>& work = multiples.emplace_back(steps.size());
    model.for_own_work(rank, [&](const Gap& gap, const RankStep& step) {
      work[gap.step] += counts(gap, step) ? gap.length + changes[gap.node] : 0;
    });
    std::map<int, Mean> usual;
    for (std::size_t index = 0; index < steps.size(); ++index) {
      if (work[index] > 0) {
        usual[steps[index].place].add(work[index]);
      }
    }
    for (std::size_t index = 0; index < steps.size(); ++index) {
      if (work[index] > 0) {
        work[index] /= usual[steps[index].place].value();
        common[model.sample.step_at(steps[index].middle())].add(work[index]);
      }
    }
  }
  for (int rank = 0; rank < std::ssize(model.timelines()); ++rank) {
    std::vector<double>& factors = multiples[rank];
    for (std::size_t index = 0; index < factors.size(); ++index) {
      const JobStep* const of_job =
          model.sample.step_at(model.timelines()[rank].steps[index].middle());
      factors[index] = factors[index] > 0 ? common[of_job].value() / factors[index] : 1;
    }
    model.for_own_work(rank, [&](const Gap& gap, const RankStep& step) {
      if (counts(gap, step)) {
        changes[gap.node] =
            static_cast<float>(((gap.length + changes[gap.node]) * factors[gap.step]) - gap.length);
      }
    });
  }
  return changes;
}

// A stage's usual part of the step: all its own time, and that in which its GPU waits for its host.
struct Load {
  double own = 0;
  double idle = 0;

  [[nodiscard]] double on_gpu() const { return std::max(own - idle, kLeastShare); }
};

// Medians, so that neither checkpoints nor a straggler make a stage heavy.
double usual_share(const Model& model, int stage, double RankStep::*part) {
  // Shares are divided by each other.
  constexpr double kNextToNothing = 0.001;
  std::vector<double> by_rank;
  for (const int rank : model.stages.ranks_in(stage)) {
    std::vector<double> shares;
    for (const RankStep& step : model.timelines()[rank].steps) {
      if (step.weight > 0) {
        shares.push_back(step.*part / step.length());
      }
    }
    by_rank.push_back(std::max(median_of(shares), kNextToNothing));
  }
  std::ranges::sort(by_rank);
  return by_rank.empty() ? kNextToNothing : by_rank[(by_rank.size() - 1) / 2];
}

struct Loads {
  explicit Loads(const Model& model) {
    const int stages = model.stages.count();
    for (int stage = 0; stage < stages; ++stage) {
      const double own = usual_share(model, stage, &RankStep::own);
      // A host's waits that were not recorded look like its work, so then no stage stands out.
      const Load& load = by_stage.emplace_back(Load{
          own, model.is_inferred ? kLeastShare * own : usual_share(model, stage, &RankStep::idle)});
      mean = {mean.own + (load.own / stages), mean.idle + (load.idle / stages)};
    }
  }

  std::vector<Load> by_stage;
  Load mean;
};

// Work is moved between stages until all have the same. The hosts' is levelled apart from the
// GPUs', since a stage that waits for its loader gains nothing from having fewer layers.
Changes levelled(const Model& model, const Loads& loads, Changes changes) {
  // Hosts take on work only with their layers, so what they cannot take is mended and not moved.
  const Load least = std::ranges::min(loads.by_stage, {}, &Load::idle);
  const double idle =
      std::min(loads.mean.idle, least.idle * std::max(loads.mean.own / least.own, 1.0));
  for (int rank = 0; rank < std::ssize(model.timelines()); ++rank) {
    const Load& load = loads.by_stage[model.stages.stage_of(rank)];
    const double on_host = idle / load.idle;
    const double on_gpu = loads.mean.on_gpu() / load.on_gpu();
    model.for_own_work(rank, [&](const Gap& gap, const RankStep& /*step*/) {
      const auto factor = static_cast<float>(gap.is_on_gpu() ? on_gpu : on_host);
      changes[gap.node] = ((gap.length + changes[gap.node]) * factor) - gap.length;
    });
  }
  return changes;
}

Changes without_transfers(const Model& model, Changes changes) {
  for (const Timeline& timeline : model.timelines()) {
    for (const Launch& launch : timeline.launches) {
      changes[launch.node + 1] =
          launch.is_matched ? static_cast<float>(launch.met - launch.end) : 0;
    }
  }
  return changes;
}

// The waits that were not seen may let a replay win more than compute ever stood still.
Cost at_most(Cost cost, double share) {
  return cost.share > share ? Cost{cost.ns * share / cost.share, share} : cost;
}

// Then waiting may have been taken for work, which differs from rank to rank.
bool has_unsure_joins(const Model& model) {
  return std::ranges::any_of(model.timelines(), [](const Timeline& timeline) {
    return std::ranges::any_of(timeline.steps, &RankStep::has_unsure_joins);
  });
}

// Each includes mending the culprits.
struct Replays {
  Wins no_transfers;
  Wins even;
  // These two are of a pipeline whose work is even too.
  Wins level;
  Wins no_bubble;
};

Replays replay_all(const Model& model, const Changes& mended, const Loads& loads) {
  Replays wins;
  const auto side_by_side = [&](std::initializer_list<std::function<void()>> tasks) {
    for_each_index(tasks.size(), model.job.workers,
                   [&](std::size_t task, int /*worker*/) { tasks.begin()[task](); });
  };
  const bool is_pipeline = model.stages.count() > 1;
  Changes changes;
  side_by_side({[&] { wins.no_transfers = model.replay(without_transfers(model, mended)); },
                [&] {
                  changes = evened(model, mended);
                  if (is_pipeline) {
                    changes = evened_between_stages(model, std::move(changes));
                  }
                  wins.even = model.replay(changes);
                }});
  if (is_pipeline) {
    changes = levelled(model, loads, std::move(changes));
    side_by_side({[&] { wins.level = model.replay(changes); },
                  [&] { wins.no_bubble = model.replay(changes, /*transfers_wait=*/false); }});
  }
  return wins;
}

}  // namespace

void add_losses(const Model& model, const Usage& usage, const Repairs& mended, Result& result) {
  const Layout& layout = model.job.layout;
  const Loads loads(model);
  const Replays wins = replay_all(model, mended.changes(), loads);
  const std::size_t slowest = index_of_greatest(usage.by_group.size(), [&](std::size_t group) {
    return usage.by_group[group].transfer *
           static_cast<double>(layout.groups[group].endpoints.size());
  });
  const double idle_share = (usage.overall.wait + usage.overall.transfer) / usage.step;
  const Bound of_waiting = model.is_inferred ? Bound::upper : Bound::none;
  std::vector<Loss> losses{
      {.kind = LossKind::uneven_work,
       .cost = (wins.even - mended.wins()).mean(),
       .bound = usage.is_coarse() || has_unsure_joins(model) ? Bound::upper : Bound::none},
      {.kind = LossKind::exposed_transfer,
       .cost = at_most((wins.no_transfers - mended.wins()).mean(), idle_share),
       .bound = usage.is_coarse() ? Bound::lower : of_waiting,
       .comm = mention_of(layout, layout.groups[slowest])}};
  if (const int stages = model.stages.count(); stages > 1) {
    const auto heaviest = static_cast<int>(
        index_of_greatest(stages, [&](std::size_t stage) { return loads.by_stage[stage].own; }));
    const Load& load = loads.by_stage[heaviest];
    losses.push_back(
        {.kind = LossKind::heavy_stage,
         .cost = (wins.level - wins.even).mean(),
         .ranks = globals_of(layout, model.stages.ranks_in(heaviest)),
         .stage = heaviest,
         .work_ratio = load.own / loads.mean.own,
         .is_on_host = load.idle - loads.mean.idle > kMostOfIt * (load.own - loads.mean.own),
         .stages = stages});
    losses.push_back({.kind = LossKind::pipeline_bubble,
                      .cost = at_most((wins.no_bubble - wins.level).mean(), idle_share),
                      .bound = of_waiting,
                      .stages = stages});
  }
  // A polled start is off by up to a quarter of what its launch may have taken, which looks uneven.
  std::erase_if(losses, [&](const Loss& loss) {
    return loss.cost.share < kLeastShare ||
           (loss.kind == LossKind::uneven_work && loss.cost.ns < usage.unresolved / 4);
  });
  std::ranges::stable_sort(losses, std::greater{},
                           [](const Loss& loss) { return loss.cost.share; });
  result.losses = std::move(losses);
}

}  // namespace nccltap::analysis::delay
