#include "nccl/data.h"

#include <cstring>

#include "core/memory.h"
#include "nccl/reduce.h"

namespace gpusim::nccl {
namespace {

using InputOf = std::function<const std::byte*(int)>;

std::size_t output_bytes(const Task& task, int rank, int ranks) {
  switch (task.function) {
    case Function::all_gather:
    case Function::all_to_all:
      return task.bytes() * ranks;
    case Function::gather:
      return rank == task.root ? task.bytes() * ranks : 0;
    case Function::reduce:
      return rank == task.root ? task.bytes() : 0;
    case Function::send:
      return 0;
    default:
      return task.bytes();
  }
}

// Whether each rank takes only its own part of a contribution.
bool is_scattered(Function function) {
  return function == Function::reduce_scatter || function == Function::all_to_all ||
         function == Function::scatter;
}

bool has_one_source(Function function) {
  return function == Function::broadcast || function == Function::scatter ||
         function == Function::recv;
}

void reduce_inputs(const Task& task, int ranks, std::size_t offset, const InputOf& input_of) {
  for (int source = 0; source < ranks; ++source) {
    if (!input_of(source))
      return;
  }
  auto* output = static_cast<std::byte*>(task.output);
  std::memcpy(output, input_of(0) + offset, task.bytes());
  for (int source = 1; source < ranks; ++source)
    accumulate(task.type, task.op, output, input_of(source) + offset, task.count);
  if (task.op == RedOp::avg)
    divide(task.type, output, task.count, ranks);
}

}  // namespace

std::size_t input_bytes(const Task& task, int rank, int ranks) {
  if (task.function == Function::recv || (has_one_source(task.function) && rank != task.root))
    return 0;
  return is_scattered(task.function) ? task.bytes() * ranks : task.bytes();
}

bool offer_input(const Task& task, int rank, int ranks, std::span<std::byte> slot) {
  const std::size_t size = input_bytes(task, rank, ranks);
  if (size == 0 || size > slot.size() || !find_allocation(task.input, size))
    return false;
  std::memcpy(slot.data(), task.input, size);
  if (task.scalar) {
    const auto* on_device = static_cast<const std::byte*>(task.scalar->on_device);
    const bool readable = find_allocation(on_device, size_of(task.type)) != nullptr;
    const std::byte* factor = readable ? on_device : task.scalar->value.data();
    multiply(task.type, slot.data(), size / size_of(task.type), factor);
  }
  return true;
}

void write_output(const Task& task, int rank, int ranks, const InputOf& input_of) {
  const std::size_t size = output_bytes(task, rank, ranks);
  if (size == 0 || !find_allocation(task.output, size))
    return;
  const std::size_t offset = is_scattered(task.function) ? rank * task.bytes() : 0;
  const auto copy = [&](int source, std::size_t to) {
    if (const std::byte* input = input_of(source))
      std::memcpy(static_cast<std::byte*>(task.output) + to, input + offset, task.bytes());
  };
  if (task.reduces()) {
    reduce_inputs(task, ranks, offset, input_of);
  } else if (has_one_source(task.function)) {
    copy(task.root, 0);
  } else {
    for (int source = 0; source < ranks; ++source)
      copy(source, source * task.bytes());
  }
}

}  // namespace gpusim::nccl
