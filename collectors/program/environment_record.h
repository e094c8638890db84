#pragma once

#include <atomic>
#include <vector>

#include "collectors/calls/nccl_abi.h"
#include "collectors/writer/fact_queue.h"
#include "model/process.h"

namespace nccltap {

// Records the program, and the variables that change how NCCL behaves.
class EnvironmentRecord {
 public:
  explicit EnvironmentRecord(FactQueue& fact_queue);

  // Lets the ranks of a new communicator compare their hidden values. Its unique id is the key:
  // they all have it, and it is not recorded.
  void note_digests(CommId comm, const nccl::UniqueId& id);

 private:
  FactQueue& fact_queue_;
  std::vector<Fact> hidden_;
  std::atomic<unsigned> keys_used_{0};
};

}  // namespace nccltap
