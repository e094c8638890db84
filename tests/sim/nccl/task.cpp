#include "nccl/task.h"

#include "nccl/nccl_call.h"

namespace gpusim::nccl {
namespace {

constexpr std::array kFunctionNames{
    "Broadcast", "Reduce", "AllGather", "ReduceScatter", "AllReduce", "AlltoAll",  "Gather",
    "Scatter",   "Send",   "Recv",      "PutSignal",     "Signal",    "WaitSignal"};
constexpr std::array kTypeNames{"int8",    "uint8",    "int32",       "uint32",
                                "int64",   "uint64",   "float16",     "float32",
                                "float64", "bfloat16", "float8_e4m3", "float8_e5m2"};
constexpr std::array<std::size_t, kTypeNames.size()> kTypeSizes{1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
constexpr std::array kOpNames{"sum", "prod", "max", "min", "avg"};

constexpr std::size_t kSmallBytes = 64 << 10;
constexpr std::size_t kLargeBytes = 4 << 20;

}  // namespace

const char* Task::name() const {
  return kFunctionNames.at(static_cast<std::size_t>(function));
}

bool Task::reduces() const {
  return function == Function::reduce || function == Function::reduce_scatter ||
         function == Function::all_reduce;
}

bool Task::has_root() const {
  return function == Function::broadcast || function == Function::reduce ||
         function == Function::gather || function == Function::scatter;
}

std::size_t Task::bytes() const {
  return count * size_of(type);
}

double Task::bus_bytes(int ranks) const {
  const auto size = static_cast<double>(bytes());
  if (ranks == 1 || !is_collective() || function == Function::broadcast ||
      function == Function::reduce)
    return size;
  return function == Function::all_reduce ? size * 2 * (ranks - 1) / ranks : size * (ranks - 1);
}

std::size_t Task::traffic(int ranks) const {
  if (function == Function::all_gather || function == Function::reduce_scatter)
    return bytes() * ranks;
  return function == Function::all_reduce ? bytes() * 2 : bytes();
}

std::uint64_t Task::signature() const {
  if (is_transfer())
    return bytes();
  return mix(mix(static_cast<std::uint64_t>(function), bytes()), root);
}

const char* Task::algorithm() const {
  return function == Function::all_reduce && bytes() <= kSmallBytes ? "TREE" : "RING";
}

const char* Task::protocol() const {
  if (bytes() <= kSmallBytes)
    return "LL";
  return bytes() <= kLargeBytes ? "LL128" : "SIMPLE";
}

bool is_valid(DataType type) {
  const DataType last = reports_at_least(24) ? DataType::float8_e5m2 : DataType::bfloat16;
  return type >= DataType::int8 && type <= last;
}

std::size_t size_of(DataType type) {
  return kTypeSizes.at(static_cast<std::size_t>(type));
}

const char* name_of(DataType type) {
  return is_valid(type) ? kTypeNames.at(static_cast<std::size_t>(type)) : "";
}

const char* name_of(RedOp op) {
  if (op < RedOp::sum)
    return "";
  return op <= RedOp::avg ? kOpNames.at(static_cast<std::size_t>(op)) : "premulsum";
}

std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15;
  hash = (hash + 1) * kOdd;
  hash = ((hash ^ (hash >> 31)) + value) * kOdd;
  return hash ^ (hash >> 29);
}

}  // namespace gpusim::nccl
