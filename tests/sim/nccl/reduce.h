// Arithmetic on buffers of any of NCCL's types.
#pragma once

#include <cstddef>

#include "nccl/abi.h"

namespace gpusim::nccl {

// Combines `input` into `total`. Averages and PreMulSum handles add.
void accumulate(DataType type, RedOp op, std::byte* total, const std::byte* input,
                std::size_t count);
void divide(DataType type, std::byte* values, std::size_t count, int divisor);
void multiply(DataType type, std::byte* values, std::size_t count, const std::byte* factor);

}  // namespace gpusim::nccl
