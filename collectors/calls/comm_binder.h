#pragma once

#include <mutex>
#include <set>

#include "collectors/calls/comm_table.h"
#include "collectors/calls/nccl_abi.h"
#include "collectors/gpu/gpus.h"
#include "collectors/writer/fact_queue.h"

namespace nccltap {

// Asks NCCL about a communicator, puts the answers on record, and ties it to its GPU.
class CommBinder {
 public:
  CommBinder(FactQueue& fact_queue, Gpus& gpus) : fact_queue_(fact_queue), gpus_(gpus) {}

  // Learns its rank, size and GPU, if it has finished starting.
  void bind(CommState& comm);
  // Once NCCL has ended it.
  void unbind(CommState& comm);
  void write_comm(const CommState& comm);
  // Records its version and path, the first time.
  void note_library(const nccl::Library& library);

 private:
  FactQueue& fact_queue_;
  Gpus& gpus_;
  std::mutex mutex_;
  std::set<const nccl::Library*> noted_libraries_;
};

}  // namespace nccltap
