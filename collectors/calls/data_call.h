#pragma once

#include <cstddef>

#include "collectors/calls/nccl_abi.h"
#include "model/vocabulary.h"

namespace nccltap {

// The arguments of a call that moves data, as passed.
struct DataCall {
  Op op = Op::other;
  nccl::Comm comm = nullptr;
  nccl::Stream stream = nullptr;
  std::size_t count = 0;
  // In place of that for an uneven all-to-all: the elements sent to each rank.
  const std::size_t* counts = nullptr;
  int dtype = 0;
  int redop = 0;
  // Or the root.
  int peer = 0;
  // A transfer's one buffer is the source.
  const void* source = nullptr;
  const void* target = nullptr;
};

}  // namespace nccltap
