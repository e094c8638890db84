// The host's side of a launch: from a communicator's calls in a group to a kernel on a stream.
#pragma once

#include <vector>

#include "core/stream.h"
#include "nccl/kernel.h"

namespace gpusim::nccl {

// One communicator's part of a group.
struct Batch {
  CommPtr comm;
  std::vector<Task> tasks;
  std::vector<StreamPtr> streams;  // The last one runs the kernel.
};

bool needs_connecting(const Batch& batch);
void launch_batch(Batch& batch);
// A collective on one rank is a copy, or nothing at all, and does not wait for its group.
void launch_on_one_rank(const CommPtr& comm, const Task& task, const StreamPtr& stream);

LaunchPtr enqueue_plan(Stream& stream, const PlanPtr& plan, int replay);
// The same, or into the stream's capture.
void submit_plan(Stream& stream, const PlanPtr& plan);

void set_state(const Task& task, OpState state);

}  // namespace gpusim::nccl
