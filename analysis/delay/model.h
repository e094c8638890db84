#pragma once

#include <span>
#include <utility>
#include <vector>

#include "analysis/delay/graph.h"
#include "analysis/delay/step_sample.h"
#include "analysis/delay/timelines.h"
#include "analysis/evidence.h"

namespace nccltap::analysis::delay {

// One step, on the ranks of a stage that made the same calls in it.
struct Cohort {
  double length = 0;
  std::vector<const RankStep*> steps;
};

// By how much a replay shortens each of the job's kept steps.
struct Wins {
  std::vector<std::pair<const JobStep*, double>> by_step;

  // Of the mean step of that period.
  [[nodiscard]] Cost mean(Period period = {}) const;
  // For a change in kept steps that stand for no others.
  [[nodiscard]] double total() const;
  // What it adds to another, which it includes.
  [[nodiscard]] Wins operator-(const Wins& part) const;
};

// The kept steps as a graph, and the questions that can be put to it.
class Model {
 public:
  Model(const ScannedJob& scanned, const Stages& its_stages, KeptRun run);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  // Whether any step's replay counts.
  [[nodiscard]] bool is_usable() const;

  [[nodiscard]] Wins replay(Changes changes, bool transfers_wait = true) const;
  // Calls `visit(gap, step)` for each of the rank's gaps.
  template <typename Visit>
  void for_own_work(int rank, const Visit& visit) const {
    const Timeline& timeline = timelines()[rank];
    for (const Gap& gap : timeline.gaps) {
      visit(gap, timeline.steps[gap.step]);
    }
  }
  [[nodiscard]] std::span<const Timeline> timelines() const { return run_.timelines; }

 private:
  // These come first, since the graph is built from them.
  KeptRun run_;

 public:
  const ScannedJob& job;
  const Stages& stages;
  const StepSample& sample;
  const bool is_inferred;
  const Graph graph;
  // By stage, then time. Each has two ranks or more.
  const std::vector<Cohort> cohorts;
};

}  // namespace nccltap::analysis::delay
