// NCCL's kernel on the GPU: it takes one communicator's operations of one group to their ends.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "nccl/communicator.h"

namespace gpusim::nccl {

// The operations in the kernel's order. A graph launches one plan many times.
struct Plan {
  CommPtr comm;
  std::vector<Task> tasks;
};

using PlanPtr = std::shared_ptr<const Plan>;

// How far one operation has come in one launch.
struct Step {
  const Task* task = nullptr;
  const Step* follows = nullptr;
  Time cost = 0;
  OpRecordPtr record;
  std::uint64_t round = 0;
  Time start = kNever;
  Time all_arrived = kNever;
  Time end = kNever;
  bool resolved = false;
};

struct Launch {
  PlanPtr plan;
  std::vector<Step> steps;
  bool hangs = false;
  bool overruns_ring = false;
  Time end = kNever;
};

using LaunchPtr = std::shared_ptr<Launch>;

// Numbers the launch, and logs its operations as queued.
LaunchPtr begin_launch(const PlanPtr& plan, int replay);
// At the head of its stream, the kernel still waits for NCCL's own: the communicator's previous
// kernel, and a host callback.
using OwnWaits = std::array<MarkPtr, 2>;
Command kernel_for(LaunchPtr launch, OwnWaits waits);

Time cost_of(const Task& task, const Communicator& comm);

}  // namespace gpusim::nccl
