#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "model/vocabulary.h"

// What Nsight Systems or the PyTorch profiler saw of one process. Times are Unix nanoseconds on the
// profiler's clock, which need not be the clock of our rows.
namespace nccltap {

struct ThreadSpan {
  std::int64_t thread = 0;
  std::int64_t start_ns = 0;
  std::int64_t end_ns = 0;
};

struct ProfiledKernel {
  std::int64_t start_ns = 0;
  std::int64_t end_ns = 0;
  std::int64_t stream = 0;
  int device = 0;
  // Into Profile::names.
  std::uint32_t name = 0;
};

// One of our own NVTX ranges.
struct ProfiledRange {
  ThreadSpan span;
  // Op::group_end for a group's launch, which has the id of its first call.
  Op op = Op::other;
  std::int64_t id = 0;
  // These are only in an export that has extended payloads.
  std::optional<CommId> comm;
  std::optional<std::int64_t> seq;
  std::optional<std::int64_t> bytes;
};

struct NcclKernel : ProfiledKernel {
  // The CUDA call that launched it, unless that preceded the profile.
  std::optional<ThreadSpan> launch;
  // Shared by the kernels of one replay of a CUDA graph.
  std::optional<std::int64_t> graph_launch;
  // Into Profile::ranges: the one around its launch.
  std::optional<std::size_t> range;
  // What our range, NCCL's or PyTorch's says that it does. Never taken from its name.
  std::string op;
  std::optional<std::int64_t> step;
};

struct Profile {
  std::filesystem::path file;
  std::string host;
  std::optional<std::int64_t> pid;
  std::optional<int> rank;
  // Where the profiler's own timeline shows 0.
  std::int64_t origin_ns = 0;
  // Of its kernels, their launches and our ranges.
  std::int64_t start_ns = 0;
  std::int64_t end_ns = 0;
  // It has CUDA graphs as wholes, without the kernels in them.
  bool has_opaque_graphs = false;

  std::vector<std::string> names;
  // Each in order of start; the ranges thread by thread.
  std::vector<NcclKernel> nccl_kernels;
  std::vector<ProfiledKernel> compute_kernels;
  std::vector<ProfiledRange> ranges;
};

}  // namespace nccltap
