#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "analysis/delay/timelines.h"

namespace nccltap::analysis::delay {

// By how much a rank exceeded its peers in one step: in all its own time, or at one place.
struct Excess {
  const RankStep* step = nullptr;
  double ns = 0;
};
// One rank's, in order.
using Series = std::vector<Excess>;

// The steps in which a rank is slow: every one or every so many, in all of the run or in a part.
struct Pattern {
  static constexpr std::int64_t kOpen = std::numeric_limits<std::int64_t>::max();

  // In ordinals.
  std::int64_t first = -kOpen;
  std::int64_t last = kOpen;
  std::int64_t every = 1;
  std::int64_t phase = 0;
  // The excess from which a step counts as slow, and how many of these steps do.
  double level = 0;
  double slow_steps = 0;

  [[nodiscard]] bool begins() const { return first > -kOpen; }
  [[nodiscard]] bool ends() const { return last < kOpen; }
  [[nodiscard]] bool is_part() const { return begins() || ends(); }
  [[nodiscard]] double least_loss() const { return level * slow_steps; }
  [[nodiscard]] bool spans(const RankStep& step) const {
    return step.ordinal >= first && step.ordinal <= last;
  }
  [[nodiscard]] bool holds(const RankStep& step) const {
    return spans(step) && (every == 1 || step.ordinal % every == phase);
  }
};

// The one test that names a rank: would shuffling put so many of the slow steps in one pattern?
class ChanceTest {
 public:
  struct Terms {
    // A smaller excess is no evidence, however steady.
    double least = 0;
    // How many series are tested in the whole job.
    double tries = 1;
    // The greatest excess in the rest of the job, if these can be held against that.
    double rival = -kUnseen;
  };

  // Of the ranks of one stage.
  ChanceTest(std::vector<Series> peers, Terms terms);

  // The least likely one, if any is beyond chance.
  [[nodiscard]] std::optional<Pattern> pattern_of(std::size_t peer) const;
  // It could not pass, though it were the slowest in all its steps.
  [[nodiscard]] bool needs_more_steps(std::size_t peer) const;
  [[nodiscard]] std::span<const Series> peers() const { return peers_; }

 private:
  struct Cell {
    double ns = 0;
    int peer = 0;
    int index = 0;
  };
  struct Together {
    int ranks = 0;
    std::vector<double> slow;
  };
  struct Tally;

  [[nodiscard]] std::optional<Pattern> best_of(std::size_t peer, const Series& series) const;
  [[nodiscard]] double margin_of(std::size_t peer, const Series& series,
                                 std::span<const Tally> tallies, Pattern& pattern) const;
  [[nodiscard]] Tally tally_of(const Series& series, std::size_t index, double level,
                               double rate) const;
  [[nodiscard]] double evidence_of(const Tally& inside, const Tally& all, double level) const;
  [[nodiscard]] double spell_beside(std::size_t peer, const Pattern& pattern) const;
  [[nodiscard]] bool is_one_turn(std::size_t peer, const Pattern& pattern) const;
  [[nodiscard]] std::span<const Cell> cells_from(double level) const;

  std::vector<Series> peers_;
  Terms terms_;
  double steps_ = 0;
  // The excesses that may count, the greatest first: all together, and by cohort.
  std::vector<Cell> cells_;
  std::unordered_map<int, Together> cohorts_;
};

}  // namespace nccltap::analysis::delay
