#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "analysis/evidence.h"
#include "analysis/whereabouts.h"

// Where the mean step's time goes. All times are for one step, and are means over the ranks.
namespace nccltap::analysis {

// The budget of one step, or in a long run the mean of several in a row.
struct BudgetAtStep {
  std::int64_t first = 0;
  std::int64_t last = 0;
  // How many of them were kept. Each other one is divided like the nearest such of its length.
  std::int64_t sampled = 0;
  std::int64_t step_ns = 0;
  std::int64_t wait_ns = 0;
  std::int64_t transfer_ns = 0;
};

// The three parts add up to the step.
struct Budget {
  std::int64_t step_ns = 0;
  // The rank's own: its kernels, and any time for which its host leaves the GPU idle.
  std::int64_t work_ns = 0;
  // How long compute stood still before an operation's last member arrived, and after.
  std::int64_t wait_ns = 0;
  std::int64_t transfer_ns = 0;
  // If it matters: the most of the work and waiting that was transfer too short for polling.
  std::int64_t unresolved_ns = 0;
  std::int64_t steps_replayed = 0;
  // The input does not say what waited for what, so wait and transfer are upper bounds.
  bool is_inferred = false;
  // Of the work: where all ranks' hosts are while their GPUs may have nothing to do. Longest first.
  std::vector<Whereabouts> idle;
  // Over the run. At most 256.
  std::vector<BudgetAtStep> series;
  // As in Finding.
  Vendor vendor = Vendor::nvidia;
};

// One communicator's part of the budget's wait and transfer, as a mean over its own ranks.
struct CommunicatorBudget {
  std::int64_t wait_ns = 0;
  std::int64_t transfer_ns = 0;
};

enum class LossKind : std::uint8_t { uneven_work, heavy_stage, pipeline_bubble, exposed_transfer };

// A cost with no culprit.
struct Loss {
  LossKind kind = LossKind::uneven_work;
  Cost cost;
  Bound bound = Bound::none;
  // Of the heavy stage. Empty for the other kinds.
  std::vector<int> ranks;
  // For a heavy stage: its number from 0, and its work over the mean of all stages'.
  int stage = 0;
  double work_ratio = 1;
  // Most of its excess is time in which its GPUs wait for their hosts.
  bool is_on_host = false;
  // Where those then are.
  std::vector<Whereabouts> idle;
  // For a heavy stage or a bubble.
  int stages = 1;
  // For exposed transfer: the communicator with the most of it.
  std::optional<CommMention> comm;
  // As in Finding.
  Vendor vendor = Vendor::nvidia;
};

[[nodiscard]] std::string_view name_of(LossKind kind);

}  // namespace nccltap::analysis
