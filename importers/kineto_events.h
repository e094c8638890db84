#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "importers/byte_stream.h"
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
  // From 1.
  std::optional<std::int64_t> seq;
};

struct TraceEvent {
  std::string category;
  std::string name;
  std::optional<std::int64_t> pid;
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
};

struct TraceHeader {
  bool has_events = false;
  std::int64_t base_ns = 0;
  std::optional<int> rank;
  std::optional<int> world_size;
  std::string host;
  std::string nccl_version;
  std::vector<ProcessGroup> groups;
  // By device number.
  std::vector<std::string> gpu_names;
};

// Streams through the trace, and gives `visit` each event that has a start and a duration.
[[nodiscard]] TraceHeader read_trace_events(ByteStream& bytes, const std::filesystem::path& file,
                                            const std::function<void(const TraceEvent&)>& visit);

}  // namespace nccltap::importers
