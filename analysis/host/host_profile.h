#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "analysis/delay/step_sample.h"
#include "analysis/run/scanned_job.h"
#include "analysis/tables/call_sites.h"

namespace nccltap::analysis::host {

using delay::Period;

// Some of one rank's time.
struct Spell {
  int rank = 0;
  // In order, and apart.
  std::vector<Period> periods;
  // How many steps they hold.
  double steps = 0;
};

// Where the training threads were in some spells, in nanoseconds of the mean step of one of them.
struct HostProfile {
  struct Time {
    double all = 0;
    // The part of it in waits for the GPU.
    double waiting = 0;
  };

  // By the numbers of HostProfiler::stacks().
  std::map<std::int64_t, Time> by_stack;
  double total = 0;
  // What one sample stands for.
  double resolution = 0;
  // By path, inner ranges included.
  std::map<std::string, double> by_range;
  std::map<std::string, double> by_range_of_data;
};

struct TimedSample {
  double time = 0;
  std::int64_t stack = 0;
  bool is_waiting = false;
};

// Each rank takes a reading of its journal, and more than a few would hardly change an answer.
inline constexpr std::size_t kMostRanksRead = 4;
// That many, spread evenly.
[[nodiscard]] std::vector<int> some_of(const std::vector<int>& ranks);

// Reads each rank's samples once, when they are first needed.
class HostProfiler {
 public:
  explicit HostProfiler(const ScannedJob& job) : job_(job) {}

  [[nodiscard]] HostProfile profile_of(std::span<const Spell> spells);
  [[nodiscard]] const Stacks& stacks() const { return pool_.stacks(); }

  // In order.
  [[nodiscard]] std::span<const TimedSample> samples_in(int rank, Period period);

 private:
  [[nodiscard]] const std::vector<TimedSample>& samples_of(int rank);
  void add_ranges(const Spell& spell, double weight, HostProfile& profile) const;

  const ScannedJob& job_;
  StackPool pool_;
  std::map<int, std::vector<TimedSample>> samples_;
};

}  // namespace nccltap::analysis::host
