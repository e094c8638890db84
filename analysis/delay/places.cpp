#include "analysis/delay/places.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>
#include <vector>

#include "analysis/delay/thresholds.h"
#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis::delay {
namespace {

// Trimmed means, so that a lone pause does not decide.
std::map<int, double> usual_gaps_of(const Model& model, int rank) {
  std::map<int, std::vector<double>> gaps;
  model.for_own_work(rank, [&](int /*index*/, const Node& node, const RankStep& step) {
    if (step.cohort != kNobody) {
      gaps[node.key()].push_back(node.gap);
    }
  });
  std::map<int, double> means;
  for (auto& [key, values] : gaps) {
    means[key] = trimmed_mean_of(std::move(values));
  }
  return means;
}

}  // namespace

std::optional<WorstPlace> worst_place_of(const Model& model, int rank) {
  const std::vector<int>& peers = model.stages.ranks_in(model.stages.stage_of(rank));
  std::map<int, double> theirs =
      usual_gaps_of(model, peers.front() == rank ? peers.back() : peers.front());
  const double least = kMostOfIt * kLeastShare * model.sample.usual_length;
  WorstPlace worst;
  double most = least;
  for (const auto& [key, gap] : usual_gaps_of(model, rank)) {
    worst.choices += gap >= least ? 1 : 0;
    if (gap - theirs[key] > most) {
      most = gap - theirs[key];
      worst.key = key;
    }
  }
  return most > least ? std::optional(worst) : std::nullopt;
}

ChanceTest::Excess excess_at(const Model& model, int stage, int key) {
  std::unordered_map<const RankStep*, double> excesses;
  for (const int rank : model.stages.ranks_in(stage)) {
    model.for_own_work(rank, [&](int /*index*/, const Node& node, const RankStep& step) {
      if (node.key() == key && step.cohort != kNobody) {
        excesses[&step] = node.gap;
      }
    });
  }
  for (const Cohort& cohort : model.cohorts) {
    std::vector<double> gaps;
    gaps.reserve(cohort.steps.size());
    for (const RankStep* const step : cohort.steps) {
      gaps.push_back(excesses[step]);
    }
    const MedianOfOthers usual(gaps);
    for (const RankStep* const step : cohort.steps) {
      excesses[step] -= usual.without(excesses[step]);
    }
  }
  return [excesses = std::move(excesses)](const RankStep& step) {
    const auto found = excesses.find(&step);
    return found == excesses.end() ? 0 : found->second;
  };
}

}  // namespace nccltap::analysis::delay
