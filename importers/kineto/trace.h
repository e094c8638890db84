#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "importers/kineto/events.h"
#include "model/row.h"

// One rank's NCCL kernels, each joined with the calls that launched it.
namespace nccltap::importers {

struct TracedKernel {
  Op op = Op::other;
  Kind kind = Kind::coll;
  bool is_barrier = false;
  bool has_nanoseconds = false;
  std::optional<int> device;
  // Into KinetoTrace::groups. Nothing where the trace does not name it.
  std::optional<std::uint32_t> group;
  std::optional<int> group_size;
  // A rank in the group.
  std::optional<int> peer;
  TensorSizes sizes;
  std::optional<std::int64_t> stream;
  // Unix time.
  std::int64_t start_ns = 0;
  std::int64_t end_ns = 0;
  // The runtime call that launched it, unless that preceded the profile.
  struct HostCall {
    std::int64_t start_ns = 0;
    std::int64_t duration_ns = 0;
    std::int64_t thread = 0;
  };
  std::optional<HostCall> launch;
  std::optional<std::int64_t> step;
  // PyTorch's own number, from 1.
  std::optional<std::int64_t> recorded_seq;
  // Set once the siblings are known. `comm` is into Process::communicators.
  std::optional<std::int64_t> seq;
  std::uint32_t comm = 0;

  void describe(const Process& process, Row& row) const;
};

struct KinetoTrace {
  std::filesystem::path file;
  TraceHeader header;
  std::optional<std::int64_t> pid;
  // Its file holds other ranks too.
  bool is_merged = false;
  // NCCL's or not.
  bool has_kernels = false;
  // The groups that its kernels use.
  std::vector<TorchGroup> groups;
  // In order of launch.
  std::vector<TracedKernel> kernels;
  // Of all its events.
  std::optional<std::int64_t> start_ns;
  std::optional<std::int64_t> end_ns;
};

// One for each process in the file.
[[nodiscard]] std::vector<KinetoTrace> read_kineto_traces(const std::filesystem::path& file);

}  // namespace nccltap::importers
