#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "analysis/entry_maker.h"
#include "analysis/histogram.h"
#include "analysis/result.h"
#include "analysis/study.h"

namespace nccltap::analysis {

// The length of a union of intervals that come roughly in order.
class IntervalUnion {
 public:
  void add(double from, double to);
  [[nodiscard]] double length() const { return length_; }

 private:
  // The latest, disjoint and in order.
  std::vector<std::pair<double, double>> pieces_;
  double length_ = 0;
};

// Measures each rank's steps: from one step's first launch to the next one's.
class StepMeter {
 public:
  explicit StepMeter(const Study& study);

  // For the first row of each launch. Different ranks may come at once.
  void add_launch(int worker, const RowContext& context);
  [[nodiscard]] std::optional<Steps> steps() const;

 private:
  struct RankSteps {
    // Whether it agrees with most ranks on the number of steps.
    bool counts = false;
    bool on_gpu = false;
    std::optional<std::int64_t> step;
    std::optional<double> began;
    double busy_before = 0;
    IntervalUnion busy;
    std::int64_t begun = 0;
    bool last_is_whole = false;
  };

  struct Sums {
    std::int64_t steps = 0;
    std::int64_t first_step = 0;
    double start = 0;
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

  void end_step(const RankSteps& rank, double now, WorkerSums& sums) const;

  const Study& study_;
  std::vector<RankSteps> ranks_;
  std::vector<WorkerSums> workers_;
  std::int64_t steps_per_bin_ = 1;
};

}  // namespace nccltap::analysis
