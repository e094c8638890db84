#pragma once

#include <cstdint>
#include <optional>

#include "analysis/match/entry_maker.h"
#include "analysis/run/scanned_job.h"
#include "analysis/run/stages.h"
#include "analysis/run/step_pattern.h"

namespace nccltap::analysis {

// One step of one rank. It lasts from the end of the launch before it to the end of its last.
struct CutStep {
  // As the job counts, whose marks may skip or start again; and as the record does.
  std::int64_t number = 0;
  std::int64_t ordinal = 0;
  // A hash of its calls without their sizes, which is the same on all ranks that make those calls.
  std::uint64_t calls = 0;
  // The same with their sizes, where those repeat.
  std::uint64_t sized_calls = 0;
  int launches = 0;
  double begin = 0;
  double end = 0;
  // It follows the warm-up, and has no gap or untimed launch.
  bool is_timed = false;
  // Its beginning is known too.
  bool is_whole = false;

  [[nodiscard]] double length() const { return end - begin; }
  [[nodiscard]] double middle() const { return (begin + end) / 2; }
};

// Cuts a rank's launches into steps at the same call as the other ranks of its stage. Where a job
// has no steps, each launch is one.
class StepCutter {
 public:
  StepCutter(const ScannedJob& job, const Stages& stages, int rank, bool follows_marks);

  // Marks cut all ranks alike only if all have them.
  [[nodiscard]] static bool can_follow_marks(const ScannedJob& job);

  // For the first row of each launch. Gives the step that ended before it, if one did.
  // Launches without peers are no part of a step.
  [[nodiscard]] std::optional<CutStep> add(const Row& row, const RowContext& context);
  [[nodiscard]] CutStep finish();

  // Of the latest launch, in its step.
  [[nodiscard]] int position() const { return step_.launches - 1; }

 private:
  [[nodiscard]] bool begins_by_marks(const Row& row);
  [[nodiscard]] bool begins_by_pattern(Signature signature, std::int64_t id, int gaps);

  const StepPattern* pattern_ = nullptr;
  bool follows_marks_;
  std::optional<std::int64_t> last_mark_;
  std::optional<std::int64_t> mark_;
  StepCounter counter_;
  // The cut comes this many launches after the start of the rank's own pattern.
  std::int64_t shift_ = 0;
  std::int64_t since_start_ = 0;
  int gaps_ = 0;
  bool is_due_ = false;
  bool has_end_ = false;
  CutStep step_;
  CutStep previous_;
};

}  // namespace nccltap::analysis
