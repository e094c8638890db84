#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "model/row.h"

namespace nccltap::analysis {

struct Period {
  std::int64_t start_ns = 0;
  std::int64_t end_ns = 0;
};

// One process's rows, put together as a profiler sees them: calls that launch kernels.
struct LaunchLog {
  // `idle` launches no kernel: it failed, is empty, or is a copy on one rank.
  enum class Mode : std::uint8_t { eager, captured, replayed, idle };

  // The rows that one kernel serves, or that we measured as one.
  struct LoggedLaunch {
    std::vector<std::int64_t> rows;
    std::size_t call = 0;
    Mode mode = Mode::eager;
    // The device, and the stream's handle.
    std::pair<int, std::uint64_t> stream;
    std::optional<Period> gpu;
    std::int64_t slack_ns = 0;
    // Its end is exact, at least against the ends of its neighbours.
    bool is_sharp = false;
  };

  // A call or a group. Its launches are neighbours in `launches`.
  struct Call {
    std::int64_t thread = 0;
    // Nothing for a replay.
    std::optional<Period> host;
    std::size_t first_launch = 0;
    std::size_t end_launch = 0;
  };

  // What an NVTX range can be held against.
  struct Identity {
    Op op = Op::other;
    const Communicator* comm = nullptr;
    std::optional<std::int64_t> host_start_ns;
    // Nothing for set-up.
    std::optional<std::size_t> launch;
  };

  // In the order in which they returned.
  std::vector<Call> calls;
  std::vector<LoggedLaunch> launches;
  std::unordered_map<std::int64_t, Identity> rows;
  // The launches of each unbroken series of captured calls, which is taken for one CUDA graph.
  std::vector<std::vector<std::size_t>> graphs;
};

// Of a long record it keeps the half million rows nearest to that time, and all captured ones.
[[nodiscard]] LaunchLog read_launch_log(RowSource& source, Period around);

}  // namespace nccltap::analysis
