#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "collectors/gpu/contexts.h"
#include "collectors/handle_table.h"
#include "collectors/writer/entries.h"

// What is remembered of the job's streams and events.
namespace nccltap {

inline constexpr unsigned kStreamPlaceBits = 12;

// A launch on a stream other than the compute stream, and so all before it there.
struct SideLaunch {
  static constexpr std::uint64_t kNonePicked = (1U << 12) - 1;

  std::uint64_t id : 38 = 0;
  // In the table of streams.
  std::uint64_t stream : kStreamPlaceBits = 0;
  // Back to the id of the latest of them that sampling picked.
  std::uint64_t to_picked : 12 = 0;
  // A later launch is on record as having waited for it.
  bool is_implied : 1 = false;
  bool exists : 1 = false;
};
static_assert(sizeof(SideLaunch) == 8);

// A bit for each of some streams. Several share one, but the legacy default stream has its own.
using StreamBits = std::uint64_t;

// Numbers the records on a compute stream, rising, and no two contexts have the same numbers. The
// lowest bits say which record it is since the stream last waited for a launch, from 1.
using Position = std::uint64_t;
inline constexpr Position kTurnMask = 15;
inline constexpr Position kEveryTurn = kTurnMask + 1;

// What precedes a stream's tail, or an event.
struct Precedents {
  // The latest on each stream, as far as the compute stream has not waited for them.
  std::array<Shared<SideLaunch>, EarlierLaunches::kMost + 1> launches;
  // The latest of a compute stream's records, or 0.
  Shared<Position> position;
  // The streams through which the latest waits led here.
  Shared<StreamBits> upstream;
};

struct StreamState;

struct EventState {
  Precedents precedents;
  // Where it was recorded.
  Shared<const StreamState*> stream;
};

struct alignas(kCacheLine) StreamState {
  Precedents precedents;
  Shared<gpu::Stream> handle;
  Shared<StreamBits> bit;
  // Null until it has a launch, or is the compute stream.
  Shared<ComputeStream*> gpu;
  // What is upstream of its waits since its last launch, with its own bit; 0 if it has had none.
  Shared<StreamBits> awaited;
  Shared<bool> is_blocking;

  // Of its launches.
  Shared<SideLaunch> latest;
  // Ids below this have been waited for.
  Shared<std::int64_t> joined_below;
  Shared<bool> was_left_to_host;
  Shared<std::uint32_t> unjoined;
  Shared<std::uint32_t> launches_since_wait;
  // What was upstream of the last that followed a wait; 0 if none has.
  Shared<StreamBits> feeders;
  Shared<Position> forked_at;
};

// A record of the job's on the compute stream that we marked, in case a launch will wait for it.
struct ForeseenFork {
  std::atomic<gpu::Event> event{nullptr};
  Shared<Ticks> called;
  Shared<Position> position;
};

// Of one context: the stream that the others' launches come from, and that waits for them.
struct alignas(kCacheLine) ComputeStream {
  Shared<GpuContext*> context;
  Shared<StreamState*> stream;
  // Its handle in the table of streams.
  Shared<std::uintptr_t> key;
  Shared<StreamBits> bit;
  // It has had a launch or waited for one, since one was last left to the host.
  Shared<bool> is_proven;
  // Nothing was seen on it since its latest record.
  Shared<bool> is_at_record;
  Shared<bool> has_unjoined;
  Shared<Ticks> host_wait_start;
  Shared<Ticks> host_wait_end;
  Shared<Ticks> host_wait_gaps;

  // Its latest record, and the first since it became the compute stream.
  alignas(kCacheLine) Shared<Position> position;
  Shared<Position> first_position;
  Shared<Position> records_since_join;
  // The turn of the last record that was found to be a fork when the stream had gone on.
  Shared<Position> turn_to_foresee;
  // Launches that got no event for their fork, each of which allows one to be foreseen.
  Shared<int> forks_to_foresee;
  // Threads that are putting an event on it outside a call of the job's that names it.
  std::atomic<int> markers{0};
  std::array<ForeseenFork, 4> foreseen;
  Shared<std::size_t> next_foreseen;
  // A bit for each place in the table of streams that may have launches to wait for.
  std::array<std::atomic<std::uint64_t>, (std::size_t{1} << kStreamPlaceBits) / 64> launchers{};
};

}  // namespace nccltap
