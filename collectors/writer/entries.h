#pragma once

#include <array>
#include <cstdint>

#include "collectors/gpu/driver.h"
#include "collectors/host_clock.h"
#include "journal/records.h"
#include "model/row.h"
#include "model/vocabulary.h"

// What the threads hand each other: plain values.
namespace nccltap {

class GpuContext;

enum class EventKind : std::uint8_t { timed, untimed };

// Where in the program a call comes from, as in journal::Call.
struct CallOrigin {
  std::uint32_t step;
  std::uint16_t range;
  std::uint16_t stack;
};

// From a caller to the writer.
struct CallEntry {
  std::int64_t id;
  Ticks start;
  std::uint64_t count;
  std::int64_t seq;
  void* stream;
  CallOrigin place;
  std::uint32_t comm;
  std::int32_t thread;
  std::int32_t peer;
  std::int32_t dtype;
  std::uint32_t replay : 31;
  // Made during a pause, and followed only for the sake of the plugin or a capture.
  std::uint32_t is_hidden : 1;
  Op op;
  RedOp redop;
  std::uint8_t plugin;
  Flags first_flags;

  // The rest is written when the call has returned.
  Ticks end;
  // As in journal::Call, but back from this call's id.
  std::uint32_t group_distance;
  std::uint32_t launch_distance;
  std::int32_t result;
  journal::Watch watch;
  Flags flags;
};

// From a caller to the timer: events that are on their stream.
struct LaunchEntry {
  std::int64_t id;
  GpuContext* context;
  gpu::Stream stream;
  gpu::Event start;  // Null where only the end is watched.
  gpu::Event end;
  // No later than the two records.
  Ticks opened;
  Ticks closed;
  // What both cost the caller, where sampling needs to know.
  std::uint32_t cost;
  journal::Watch watch;
  EventKind kind;
  journal::Placing placing;
  // The caller's own, until it hands the launch over.
  Flags flags;
  bool needs_push;
  bool is_picked;
  bool is_replay;

  [[nodiscard]] bool has_events() const { return end != nullptr; }
};

// An event of ours on the compute stream. Without one, nothing was marked.
struct Point {
  gpu::Event event;
  Ticks called;
};

// From the first time that the host began to wait for the GPU to the last that it went on; or 0s.
struct HostWait {
  Ticks start;
  Ticks end;
  // How much of that lay between waits.
  Ticks gaps;
};

// As in journal::Progress.
using EarlierDistances = std::array<std::uint32_t, EarlierLaunches::kMost>;

// From a caller to the timer: what a launch waited for, before the launch itself; or a Join.
struct WaitEntry {
  std::int64_t id;
  GpuContext* context;
  gpu::Stream compute_stream;
  // The fork. Or the join, in the last entry of a wait.
  Point point;
  HostWait host_wait;
  EarlierDistances after;
  // None for what a launch waited for.
  JoinedBy joined_by;
  std::uint8_t more;
  // The fork was marked in the job's own call, and not in the launch's.
  bool was_foreseen;
};

// From any thread to the writer: a Launch, Progress, Kernel or Join record.
struct LaunchUpdate {
  enum class Type : std::uint8_t { launch, progress, kernel, join };

  std::int64_t id;
  // Process time; ticks for a launch.
  std::int64_t time;
  std::int64_t duration;
  std::int64_t uncertainty;
  // For a launch: from the id to its group's first and last members.
  std::int32_t to_first;
  std::int32_t to_last;
  Type type;
  journal::Stage stage;
  journal::Watch watch;
  Flags flags;
  std::int16_t result;
  std::uint8_t algo;
  std::uint8_t proto;

  // These are as in the records. A join's `call` is in `duration`.
  journal::Placing placing;
  JoinedBy joined_by;
  std::uint8_t more;
  std::uint32_t fork;
  std::uint32_t fork_call;
  std::uint32_t sync_start;
  std::uint32_t sync_end;
  std::uint32_t sync_gaps;
  EarlierDistances after;
};

}  // namespace nccltap
