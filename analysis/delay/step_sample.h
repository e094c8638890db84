#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "analysis/match/step_cutter.h"
#include "analysis/numbers/raised_stretch.h"

namespace nccltap::analysis::delay {

// A time in the run.
struct Period {
  double from = -std::numeric_limits<double>::infinity();
  double until = std::numeric_limits<double>::infinity();

  [[nodiscard]] bool holds(double time) const { return time >= from && time <= until; }
};

// Steps are sampled apart by kind, so that the rare long ones are not missed.
enum Stratum : std::uint8_t { usual_step, slow_step, long_step, longest_step };
inline constexpr std::size_t kStrata = longest_step + 1;

// A step of the job, as one rank saw it.
struct JobStep : CutStep {
  // How many of the run's steps it stands for: among those kept, and among those whose replay
  // counts. That needs the step before, in which a change takes hold.
  double weight = 0;
  double replay_weight = 0;
  // It begins where the start-up's last call ended, so it holds the rest of that: the first step of
  // the optimizer, which allocates its state and loads its kernels.
  bool follows_start_up = false;
  // It has the calls of the steps in which most of the time is spent.
  bool is_usual = false;
  Stratum stratum = usual_step;
};

// Reads one rank ahead of the others, and chooses by its steps which parts of the run are kept.
struct StepSample {
  // The most launches of all ranks that are kept, at some 300 bytes each.
  static constexpr std::int64_t kMostLaunches = 24'000'000;

  StepSample(ScannedJob& job, const Stages& stages);

  // Null between steps.
  [[nodiscard]] const JobStep* step_at(double time) const;
  // Some rank's launch in that step is not known.
  void distrust(std::size_t step);

  int leader = 0;
  bool follows_marks = false;
  bool is_too_large = false;
  // The whole ones.
  std::vector<JobStep> steps;
  double usual_length = 0;
  // In which the steps were longer than in the rest of the run, and whether that is to its end.
  std::optional<Period> slow_period;
  bool stays_slow = false;
  // What is kept, in order.
  std::vector<Period> windows;

 private:
  void read_leader(ScannedJob& job, const Stages& stages);
  void find_slow_period();
  void choose(double launches_per_step, double least_picks);
};

}  // namespace nccltap::analysis::delay
