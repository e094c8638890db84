#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "cli/doctor/probe/shared_object.h"
#include "collectors/calls/nccl_abi.h"

namespace nccltap::probe {

// 22809 is NCCL 2.28.9.
[[nodiscard]] int nccl_version(const SharedObject& library);

// Throws unless that is what AllReduce should make of a 1 from each rank.
void require_sum_of_ones(float sum, int ranks);

// This process's ranks of one communicator, in the real NCCL or the stand-in. Functions are
// looked up on the library's handle, as vLLM and JAX do. Every failure throws.
class Communicators {
 public:
  struct Operands {
    const void* source = nullptr;
    void* target = nullptr;
    nccl::Stream stream = nullptr;
  };

  // All of its ranks, on these GPUs.
  Communicators(const std::string& library, const std::vector<int>& devices);
  // One of them, on the current GPU. `share` gives rank 0's id to the others.
  Communicators(const std::string& library, int ranks, int rank,
                const std::function<void(nccl::UniqueId&)>& share);

  // A sum of floats, with operands for each rank.
  void all_reduce(std::span<const Operands> operands, std::size_t count);
  void destroy();

  [[nodiscard]] std::int64_t calls_made() const { return calls_made_; }

 private:
  using AllReduce = nccl::Result(const void*, void*, std::size_t, int, int, nccl::Comm,
                                 nccl::Stream);
  using GroupCall = nccl::Result();

  void require_success(nccl::Result result, const char* call) const;

  SharedObject library_;
  AllReduce* all_reduce_;
  GroupCall* group_start_ = nullptr;
  GroupCall* group_end_ = nullptr;
  std::vector<nccl::Comm> comms_;
  std::int64_t calls_made_ = 0;
};

}  // namespace nccltap::probe
