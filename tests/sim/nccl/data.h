// What an operation does to its buffers. Only memory that CUDA allocated is ever touched.
#pragma once

#include <functional>
#include <span>

#include "nccl/task.h"

namespace gpusim::nccl {

// How much this rank contributes.
std::size_t input_bytes(const Task& task, int rank, int ranks);

// Copies this rank's contribution into `slot`. Returns false if it has none, or that does not fit.
bool offer_input(const Task& task, int rank, int ranks, std::span<std::byte> slot);

// `input_of` gives a rank's contribution, or null.
void write_output(const Task& task, int rank, int ranks,
                  const std::function<const std::byte*(int)>& input_of);

}  // namespace gpusim::nccl
