#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/match/entry_maker.h"
#include "analysis/numbers/histogram.h"
#include "analysis/numbers/interval_union.h"
#include "analysis/result.h"
#include "analysis/run/scanned_job.h"

namespace nccltap::analysis {

// Measures each rank's steps. One found from the pattern lasts from its first launch to the next
// step's. A marked one ends with its last launch, so that what delays its calls counts for it.
class StepMeter {
 public:
  explicit StepMeter(const ScannedJob& job);

  // For the first row of each launch. Different ranks may come at once.
  void add_launch(int worker, const RowContext& context);
  [[nodiscard]] std::optional<Steps> steps() const;
  // Whether the rank's steps are among those of the run.
  [[nodiscard]] bool counts(int rank) const { return ranks_[rank].counts; }

 private:
  struct RankSteps {
    // Whether it marks its steps, or where no rank does, agrees with most on their number.
    bool counts = false;
    bool on_gpu = false;
    // Whether its launches' times are those of communication alone.
    bool shows_busy = false;
    std::optional<std::int64_t> step;
    std::optional<double> began;
    double busy_before = 0;
    std::int64_t begun = 0;
    // Of steps found from the pattern: those that ended, and the first few, which are not timed.
    std::int64_t whole = 0;
    int unsettled_steps = 0;
    int gaps = 0;
    // Of marked steps: the launches of this one and the one before, and the latest call.
    std::int64_t launches = 0;
    std::int64_t launches_before = 0;
    double called = 0;
    // The latest end of any launch, and of one in a step.
    std::optional<double> latest_end;
    std::optional<double> reached;
    IntervalUnion busy;
  };

  struct Sums {
    std::int64_t steps = 0;
    std::int64_t first_step = 0;
    std::int64_t last_step = 0;
    double start = 0;
    double first_start = 0;
    double length = 0;
    // Of the steps whose launches were all timed.
    double timed_length = 0;
    double busy = 0;

    void add(const Sums& other);
  };

  struct WorkerSums {
    std::vector<Sums> bins;
    Histogram lengths;
  };

  void add_to_pattern(const RowContext& context, RankSteps& rank, WorkerSums& sums) const;
  void add_to_marked(const RowContext& context, RankSteps& rank, WorkerSums& sums) const;
  void end_marked_step(const RankSteps& rank, bool may_be_cut_short, WorkerSums& sums) const;
  [[nodiscard]] std::int64_t bin_of(const RankSteps& rank) const;
  [[nodiscard]] Step step_of(const Sums& bin) const;
  void end_step(const RankSteps& rank, double now, WorkerSums& sums) const;

  const ScannedJob& job_;
  std::vector<RankSteps> ranks_;
  std::vector<WorkerSums> workers_;
  std::int64_t steps_per_bin_ = 1;
  // The lowest number of any marked step. Those are binned by number: ranks may lack different
  // ones.
  std::optional<std::int64_t> least_step_;
};

}  // namespace nccltap::analysis
