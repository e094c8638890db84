#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "importers/torch_terms.h"

// The parts of a PyTorch profiler trace that concern NCCL, as they are written.
namespace nccltap::importers {

// What PyTorch notes of a collective, on its call and, from 2.2 on, on its kernel.
struct CollectiveNotes {
  std::string name;
  TensorSizes sizes;
  std::string group_name;
  std::string group_description;
  std::string group_ranks;
  std::optional<std::int64_t> group_size;
  std::optional<std::int64_t> first_rank;
  std::optional<std::int64_t> rank_stride;
  // A global rank.
  std::optional<std::int64_t> peer;
  // In the group: a transfer's peer, a root, or else the rank's own place.
  std::optional<int> group_rank;
  // From 1.
  std::optional<std::int64_t> seq;
};

struct TraceEvent {
  std::string category;
  std::string name;
  std::optional<std::int64_t> pid;
  // How tools that merge traces mark an event's origin: `[TP01]` before its pid, or its rank.
  std::string pid_label;
  std::optional<int> rank;
  std::optional<std::int64_t> thread;
  // Since the trace's base time.
  std::optional<std::int64_t> start_ns;
  std::optional<std::int64_t> duration_ns;
  bool has_nanoseconds = false;
  std::optional<std::int64_t> device;
  std::optional<std::int64_t> stream;
  // Shared by a kernel and the runtime call that launched it.
  std::optional<std::int64_t> correlation;
  CollectiveNotes notes;

  [[nodiscard]] bool is_kernel() const { return equal_ignoring_case(category, "kernel"); }
  // Kernels, copies, and the GPU's duplicates of annotations.
  [[nodiscard]] bool is_on_gpu() const { return is_kernel() || category.starts_with("gpu_"); }
  [[nodiscard]] bool is_launch() const {
    return correlation && !is_on_gpu() && name.find("Launch") != std::string::npos;
  }
};

struct TraceHeader {
  bool has_events = false;
  bool is_of_amd = false;
  std::int64_t base_ns = 0;
  std::optional<int> rank;
  std::optional<int> world_size;
  std::string host;
  std::string nccl_version;
  std::vector<TorchGroup> groups;
  // By device number.
  std::vector<std::string> gpu_names;
};

using EventVisitor = std::function<void(const TraceEvent&)>;

// Streams through the trace, and gives `visit` each event that has a start and a duration.
[[nodiscard]] TraceHeader read_trace_events(const std::filesystem::path& file,
                                            const EventVisitor& visit);

}  // namespace nccltap::importers
