#include "analysis/delay/places.h"

#include <algorithm>
#include <cstddef>
#include <limits>
#include <utility>

#include "analysis/delay/thresholds.h"
#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis::delay {
namespace {

// A gap exceeds the median of its peers', or with no peer, the shorter of the rank's own.
void subtract_usual(std::vector<Series>& peers) {
  std::map<int, std::vector<Excess*>> by_cohort;
  for (Series& series : peers) {
    for (Excess& excess : series) {
      const int cohort = excess.step->cohort;
      by_cohort[cohort == kNobody ? -1 - excess.step->rank : cohort].push_back(&excess);
    }
  }
  for (const auto& [cohort, together] : by_cohort) {
    std::vector<double> gaps(together.size());
    std::ranges::transform(together, gaps.begin(), &Excess::ns);
    if (cohort < 0 || gaps.size() < 2) {
      gaps.assign(2, quantile_of(gaps, kHealthyQuantile));
    }
    const MedianOfOthers usual(gaps);
    for (Excess* const excess : together) {
      // Where times are in doubt a gap may hold waiting, which the whole step's excess allows for.
      const RankStep& step = *excess->step;
      const double beyond = excess->ns - usual.without(excess->ns);
      excess->ns = std::max(std::min(beyond, step.excess),
                            step.has_unsure_joins ? kUnseen : beyond - step.doubt);
    }
  }
}

}  // namespace

std::map<int, std::vector<Series>> excesses_by_place(const Model& model, int stage, double least) {
  struct Place {
    float shortest = std::numeric_limits<float>::infinity();
    float longest = 0;
    std::vector<Series>* peers = nullptr;
  };
  const std::vector<int>& ranks = model.stages.ranks_in(stage);
  std::vector<Place> places;
  std::map<int, std::vector<Series>> by_key;
  for (const int rank : ranks) {
    model.for_own_work(rank, [&](const Gap& gap, const RankStep& step) {
      places.resize(std::max<std::size_t>(places.size(), gap.key + 1));
      if (Place& place = places[gap.key]; step.weight > 0 && place.peers == nullptr) {
        place = {std::min(place.shortest, gap.length), std::max(place.longest, gap.length)};
        if (place.longest - place.shortest >= least) {
          place.peers = &by_key.try_emplace(gap.key, ranks.size()).first->second;
        }
      }
    });
  }
  for (std::size_t peer = 0; peer < ranks.size() && !by_key.empty(); ++peer) {
    model.for_own_work(ranks[peer], [&](const Gap& gap, const RankStep& step) {
      if (std::vector<Series>* const peers = places[gap.key].peers;
          peers != nullptr && step.weight > 0) {
        (*peers)[peer].push_back({&step, gap.length});
      }
    });
  }
  for (auto& [key, peers] : by_key) {
    subtract_usual(peers);
  }
  return by_key;
}

}  // namespace nccltap::analysis::delay
