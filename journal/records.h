#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "model/numbers.h"

// The records of the journal, which README.md describes. Released journals must stay
// readable: append fields, types and enumerators, and never reorder or reuse them.
//
// Each record is stored as its difference from the previous one of its type in the block, after
// predict() has moved that on. The first four fields cost the least to change.
// Times are nanoseconds since Identity::start_ns.
namespace nccltap::journal {

using Field = std::int64_t;

// Journals come from outside, so arithmetic on their fields must be defined for any value.
[[nodiscard]] constexpr Field wrapping_add(Field left, Field right) {
  return static_cast<Field>(static_cast<std::uint64_t>(left) + static_cast<std::uint64_t>(right));
}

inline constexpr Field kNone = -1;
inline constexpr Field kMostInGraph = 1 << 20;

// What became of a call, and so which records will follow.
enum class Watch : std::uint8_t {
  calling,    // Still inside NCCL: a Return follows.
  grouped,    // Accepted into a group: a Launch follows.
  deferred,   // NCCL launches it on a thread of its own: a Launch follows.
  timed,      // Progress follows, from timed events,
  polled,     // from polled events,
  end_only,   // or from an end event alone.
  replayed,   // A graph's replay: only Kernel records follow.
  unwatched,  // Nothing follows this or the rest.
  captured,
  rejected,
  discarded,  // Its group was only simulated.
};

enum class Stage : std::uint8_t {
  queued,
  running,
  running_timed,
  ending,  // Has ended; its times follow, unless the driver hangs first.
  ended,
  ended_timed,
  lost,       // The driver failed.
  abandoned,  // Its context was about to go.
};

// Where a launch stands to its GPU's compute stream.
enum class Placing : std::uint8_t {
  compute,   // On it.
  forked,    // On a stream that has just waited for another.
  behind,    // On a stream that did so before an earlier launch.
  detached,  // On a stream that has never waited.
};

// A call that moves data, or a failed one that is no Setup.
struct Call {
  static constexpr unsigned kType = 0;
  // With this `op` it stands for one replay of a capture's calls. `comm` is then their
  // GraphCall::graph, `count` their number, and `seq` which replay. They have the ids from `id` on.
  static constexpr Field kReplay = 254;
  Field start = 0;
  Field duration = 0;
  Field count = 0;
  Field op = 0;
  Field comm = 0;  // Comm::index, or 0.
  Field seq = 0;
  Field stream = 0;
  Field thread = 0;
  Field dtype = 0;
  Field redop = 0;
  Field peer = 0;  // Or the root.
  Field id = 0;
  Field group = 0;   // The id of its group's first member, plus 1; or 0.
  Field launch = 0;  // Likewise for the first member on its stream.
  Field watch = 0;
  Field flags = 0;
  Field result = 0;
  Field replay = 0;
  Field plugin = 0;  // The Stage up to which Kernel records may follow, plus 1; or 0.
  Field range = 0;   // Path::index, or 0.
  Field step = 0;    // Plus 1; or 0.
  Field stack = 0;   // The number of a `stack` Note, or 0.

  static constexpr auto fields() {
    return std::array{&Call::start, &Call::duration, &Call::count,  &Call::op,     &Call::comm,
                      &Call::seq,   &Call::stream,   &Call::thread, &Call::dtype,  &Call::redop,
                      &Call::peer,  &Call::id,       &Call::group,  &Call::launch, &Call::watch,
                      &Call::flags, &Call::result,   &Call::replay, &Call::plugin, &Call::range,
                      &Call::step,  &Call::stack};
  }
  void predict() {
    id = wrapping_add(id, 1);
    seq = wrapping_add(seq, 1);
  }

  // How many calls it stands for.
  [[nodiscard]] Field calls() const {
    return op == kReplay ? std::clamp<Field>(count, 1, kMostInGraph) : 1;
  }
};

// How long before another time something came: whole microseconds, plus 1. 0 is never.
struct Lead {
  [[nodiscard]] static constexpr Field of(std::int64_t time, std::int64_t later) {
    return ((std::max<Field>(later - time, 0) + (kMicrosecond / 2)) / kMicrosecond) + 1;
  }
  [[nodiscard]] static constexpr std::optional<std::int64_t> before(std::int64_t later,
                                                                    Field lead) {
    constexpr Field kLongest = Field{1} << 48;
    return lead > 0 && lead < kLongest ? std::optional(later - ((lead - 1) * kMicrosecond))
                                       : std::nullopt;
  }
};

// How far a launch has come on the GPU, and what it waited for.
struct Progress {
  static constexpr unsigned kType = 1;
  Field start = 0;     // In an untimed stage, when that stage was seen.
  Field duration = 0;  // kNone where polling cannot resolve it.
  Field uncertainty = 0;
  Field id = 0;  // Of its first call.
  Field stage = 0;
  Field placing = 0;
  // These four are Leads on `start`. Without `fork_call`, the fork was marked in the launch's call.
  Field fork = 0;
  Field fork_call = 0;
  Field sync_start = 0;
  Field sync_end = 0;
  // The launches on other streams that it waited for: `id` less theirs, or 0.
  Field after_1 = 0;
  Field after_2 = 0;
  Field after_3 = 0;
  Field after_4 = 0;
  // The microseconds from `sync_start` to `sync_end` in which the host was in no wait.
  Field sync_gaps = 0;

  static constexpr std::array kAfter{&Progress::after_1, &Progress::after_2, &Progress::after_3,
                                     &Progress::after_4};
  static constexpr auto fields() {
    return std::array{&Progress::start,      &Progress::duration,  &Progress::uncertainty,
                      &Progress::id,         &Progress::stage,     &Progress::placing,
                      &Progress::fork,       &Progress::fork_call, &Progress::after_1,
                      &Progress::sync_start, &Progress::sync_end,  &Progress::after_2,
                      &Progress::after_3,    &Progress::after_4,   &Progress::sync_gaps};
  }
  void predict() {
    *this = {.start = wrapping_add(start, duration),
             .duration = duration,
             .uncertainty = uncertainty,
             .id = wrapping_add(id, 1),
             .stage = stage,
             .placing = placing};
  }
};

// NCCL has taken up a group's members on one stream, or a deferred call.
struct Launch {
  static constexpr unsigned kType = 2;
  Field time = 0;
  Field id = 0;     // Of its first call.
  Field group = 0;  // As in Call, less the 1 and relative to `id`: 0 or negative.
  Field watch = 0;
  Field flags = 0;
  Field result = 0;

  static constexpr auto fields() {
    return std::array{&Launch::time,  &Launch::id,    &Launch::group,
                      &Launch::watch, &Launch::flags, &Launch::result};
  }
  void predict() {}
};

// Opens each block of calls, so that a reader can count what it cannot read.
struct Tally {
  static constexpr unsigned kType = 3;
  Field calls_before = 0;
  Field calls = 0;

  static constexpr auto fields() { return std::array{&Tally::calls_before, &Tally::calls}; }
  void predict() {}
};

// The rest of a Call that was written while `calling`.
struct Return {
  static constexpr unsigned kType = 4;
  Field id = 0;
  Field duration = 0;
  Field watch = 0;
  Field flags = 0;
  Field group = 0;
  Field launch = 0;
  Field result = 0;

  static constexpr auto fields() {
    return std::array{&Return::id,    &Return::duration, &Return::watch, &Return::flags,
                      &Return::group, &Return::launch,   &Return::result};
  }
  void predict() {}
};

// What NCCL's profiler interface says of one call.
struct Kernel {
  static constexpr unsigned kType = 5;
  Field start = 0;
  Field duration = 0;
  Field uncertainty = 0;
  Field stage = 0;
  Field id = 0;
  Field algo = 0;  // Name::index, or 0.
  Field proto = 0;

  static constexpr auto fields() {
    return std::array{&Kernel::start, &Kernel::duration, &Kernel::uncertainty, &Kernel::stage,
                      &Kernel::id,    &Kernel::algo,     &Kernel::proto};
  }
  void predict() {}
};

// The compute stream, or the host, began to wait for a launch and those before it on its stream.
struct Join {
  // The same as a Pulse's, which is in another kind of block.
  static constexpr unsigned kType = 6;
  Field time_us = 0;   // When the compute stream got there; without `call`, when the job asked.
  Field call = 0;      // A Lead on that: when the job asked.
  Field id = 0;        // As in Progress.
  Field more = 0;      // How many follow for the same wait, one for each other stream.
  Field by = 0;        // A JoinedBy.
  Field error_us = 0;  // How far `time_us` may be off, where polling was late.

  static constexpr auto fields() {
    return std::array{&Join::time_us, &Join::call, &Join::id,
                      &Join::more,    &Join::by,   &Join::error_us};
  }
  void predict() { id = wrapping_add(id, 1); }
};

struct Pulse {
  static constexpr unsigned kType = 6;
  Field time = 0;
  Field timer_silence = 0;  // How long before `time` the timer was last heard; kNone without one.
  Field calls_written = 0;
  Field calls_dropped = 0;
  Field timer_stalled = 0;
  Field exited = 0;
  Field marks_dropped = 0;

  static constexpr auto fields() {
    return std::array{&Pulse::time,          &Pulse::timer_silence, &Pulse::calls_written,
                      &Pulse::calls_dropped, &Pulse::timer_stalled, &Pulse::exited,
                      &Pulse::marks_dropped};
  }
  void predict() {}
};

// The next three have numbers that other types have in blocks of calls.

// Where the training thread was; or in a Snapshot, any thread.
struct Sample {
  static constexpr unsigned kType = 0;
  static constexpr Field kPeriodMs = 50;
  Field time_ms = 0;
  Field node = 0;   // FrameNode::index of its innermost frame, or 0.
  Field waits = 0;  // 1 inside one of CUDA's calls that wait for the GPU.

  static constexpr auto fields() {
    return std::array{&Sample::time_ms, &Sample::node, &Sample::waits};
  }
  void predict() { time_ms = wrapping_add(time_ms, kPeriodMs); }
};

// A line of Python, reached from the lines of its ancestors.
struct FrameNode {
  static constexpr unsigned kType = 1;
  static constexpr Field kMost = 1 << 17;
  Field parent = 0;    // Or 0.
  Field function = 0;  // Function::index.
  Field line = 0;
  Field index = 0;  // From 1, and above its parent's.

  static constexpr auto fields() {
    return std::array{&FrameNode::parent, &FrameNode::function, &FrameNode::line,
                      &FrameNode::index};
  }
  void predict() {
    parent = index;
    index = wrapping_add(index, 1);
  }
};

// The job has made no call for long. A Sample of each thread follows, the training thread's first,
// with Functions and FrameNodes that hold only up to the next Snapshot.
struct Snapshot {
  static constexpr unsigned kType = 2;
  Field time = 0;
  Field since = 0;  // Its last call, or kNone if it has just gone on.
  Field waits = 0;  // As in Sample, of the training thread.

  static constexpr auto fields() {
    return std::array{&Snapshot::time, &Snapshot::since, &Snapshot::waits};
  }
  void predict() {}
};

// The types from here on end in a text.
inline constexpr unsigned kFirstTypeWithText = 7;

// NCCL's last-error text for a rejected Call or Launch, which it precedes.
struct Failure {
  static constexpr unsigned kType = 7;
  Field id = 0;
  std::string_view text;

  static constexpr auto fields() { return std::array{&Failure::id}; }
  void predict() {}
};

// The text is the host's name.
struct Identity {
  static constexpr unsigned kType = 8;
  Field start_ns = 0;  // Unix time.
  Field pid = 0;
  Field launcher_rank = 0;  // Or kNone.
  Field launcher_world_size = 0;
  std::string_view text;

  static constexpr auto fields() {
    return std::array{&Identity::start_ns, &Identity::pid, &Identity::launcher_rank,
                      &Identity::launcher_world_size};
  }
  void predict() {}
};

// The text is NAME=VALUE.
struct Note {
  static constexpr unsigned kType = 9;
  Field device = 0;  // Or kNone.
  std::string_view text;

  static constexpr auto fields() { return std::array{&Note::device}; }
  void predict() {}
};

// A later one with the same index replaces it. The text is its name.
struct Comm {
  static constexpr unsigned kType = 10;
  // A failed init may have been given any int as rank or size.
  static constexpr Field kUnknown = -(Field{1} << 32);
  Field index = 0;  // From 1.
  Field id = 0;
  Field rank = 0;
  Field size = 0;
  Field device = 0;
  std::string_view text;

  static constexpr auto fields() {
    return std::array{&Comm::index, &Comm::id, &Comm::rank, &Comm::size, &Comm::device};
  }
  void predict() {}
};

// A call that makes, changes or ends a communicator. A later one with the same id replaces it.
// The text is NCCL's last error, and the arguments that have no column.
struct Setup {
  static constexpr unsigned kType = 11;
  Field id = 0;
  Field start = 0;
  Field duration = 0;  // kNone until it has finished.
  Field op = 0;
  Field comm = 0;
  Field thread = 0;
  Field result = 0;
  Field aborts = 0;  // The Comm::index whose unfinished work it ends, or 0.
  Field flags = 0;
  Field range = 0;  // These three as in Call.
  Field step = 0;
  Field stack = 0;
  Field shares = 0;  // The Comm::index whose resources, and so aborts, the new one shares; or 0.
  std::string_view text;

  static constexpr auto fields() {
    return std::array{&Setup::id,    &Setup::start,  &Setup::duration, &Setup::op,
                      &Setup::comm,  &Setup::thread, &Setup::result,   &Setup::aborts,
                      &Setup::flags, &Setup::range,  &Setup::step,     &Setup::stack,
                      &Setup::shares};
  }
  void predict() {}
};

struct Name {
  static constexpr unsigned kType = 12;
  Field index = 0;  // From 1.
  std::string_view text;

  static constexpr auto fields() { return std::array{&Name::index}; }
  void predict() {}
};

// Records about the calls before it were lost, so those still open may long have ended.
struct Gap {
  static constexpr unsigned kType = 13;
  Field time = 0;
  std::string_view text;

  static constexpr auto fields() { return std::array{&Gap::time}; }
  void predict() {}
};

// A range within others. The text is its own name.
struct Path {
  static constexpr unsigned kType = 14;
  static constexpr Field kMost = 8192;
  Field index = 0;   // From 1, and above its parent's.
  Field parent = 0;  // Or 0.
  Field category = 0;
  std::string_view text;

  static constexpr auto fields() {
    return std::array{&Path::index, &Path::parent, &Path::category};
  }
  void predict() {}
};

// A range, step or pause. The text is a range's metadata.
struct Span {
  static constexpr unsigned kType = 15;
  Field start = 0;
  Field duration = 0;  // kNone while it is open. It then comes again when it ends.
  Field number = 0;    // A range's Path::index, or a step's own.
  Field type = 0;      // A Mark::Type.
  Field thread = 0;    // Of a range.
  std::string_view text;

  static constexpr auto fields() {
    return std::array{&Span::start, &Span::duration, &Span::number, &Span::type, &Span::thread};
  }
  void predict() { start = wrapping_add(start, duration); }
};

// As in MemoryUse, with kNone for what is unknown.
struct Memory {
  static constexpr unsigned kType = 16;
  Field time = 0;
  Field used = 0;
  Field allocated = 0;
  Field reserved = 0;
  Field peak = 0;
  Field device = 0;
  std::string_view text;

  static constexpr auto fields() {
    return std::array{&Memory::time,     &Memory::used, &Memory::allocated,
                      &Memory::reserved, &Memory::peak, &Memory::device};
  }
  void predict() {}
};

// One of the calls of a capture, which the size cap must not remove while it is replayed.
struct GraphCall {
  static constexpr unsigned kType = 17;
  Field count = 0;
  Field op = 0;
  Field comm = 0;
  Field seq = 0;
  Field graph = 0;     // From 1.
  Field position = 0;  // From 0. The others are as in Call.
  Field stream = 0;
  Field dtype = 0;
  Field redop = 0;
  Field peer = 0;
  Field plugin = 0;
  Field range = 0;
  Field stack = 0;
  std::string_view text;

  static constexpr auto fields() {
    return std::array{&GraphCall::count,  &GraphCall::op,     &GraphCall::comm,
                      &GraphCall::seq,    &GraphCall::graph,  &GraphCall::position,
                      &GraphCall::stream, &GraphCall::dtype,  &GraphCall::redop,
                      &GraphCall::peer,   &GraphCall::plugin, &GraphCall::range,
                      &GraphCall::stack};
  }
  void predict() {
    seq = wrapping_add(seq, 1);
    position = wrapping_add(position, 1);
  }
};

// Of Python. The text is its name, a space, and its file's path.
struct Function {
  static constexpr unsigned kType = 18;
  Field index = 0;  // From 1.
  std::string_view text;

  static constexpr auto fields() { return std::array{&Function::index}; }
  void predict() { index = wrapping_add(index, 1); }
};

}  // namespace nccltap::journal
