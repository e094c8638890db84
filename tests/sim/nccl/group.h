// Groups. Every call that does work runs in one, and only the outermost end sets that work going.
#pragma once

#include <functional>

#include "nccl/launch.h"
#include "nccl/nccl_call.h"
#include "nccl/profiler.h"

namespace gpusim::nccl {

// Making or ending a communicator. All of a group's jobs are polled in turn, because they may be
// ranks that wait for each other.
struct Job {
  CommPtr comm;  // Shows the job's state through ncclCommGetAsyncError.
  std::function<bool()> poll;
  bool always_blocks = false;
};

void start_group();
Result end_group();
Result simulate_group_end(SimInfo* info);
int group_depth();
std::int64_t group_number();
GroupEvent& group_event();

// Any failure within a group fails all of it.
void fail_group(Result result);

void add_job(Job job);
Batch& batch_for(const CommPtr& comm);

// Runs `body` in a group of its own. A non-blocking launch counts as success.
template <typename Body>
Result in_group(Body&& body) {
  start_group();
  const Result result = attempt(body);
  fail_group(result);
  const Result ended = end_group();
  return ended == Result::success || ended == Result::in_progress ? result : ended;
}

}  // namespace gpusim::nccl
