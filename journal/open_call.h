#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "journal/records.h"
#include "journal/survey.h"
#include "model/bandwidth.h"
#include "model/process.h"
#include "model/row.h"
#include "model/vocabulary.h"

// What the reader keeps of a call until its last record. Tens of thousands can wait at once inside
// the traced process, so the much larger Row is made only when it is due.
namespace nccltap::journal {

[[nodiscard]] constexpr bool is_watched(Watch watch) {
  return is_any_of(watch, Watch::timed, Watch::polled, Watch::end_only, Watch::replayed);
}

[[nodiscard]] constexpr bool was_launched(Watch watch) {
  return is_watched(watch) || watch == Watch::unwatched;
}

// The call is still with NCCL, and another record will say what became of it.
[[nodiscard]] constexpr bool awaits_launch(Watch watch) {
  return is_any_of(watch, Watch::calling, Watch::grouped, Watch::deferred);
}

[[nodiscard]] constexpr bool has_ended(Stage stage) {
  return is_any_of(stage, Stage::ending, Stage::ended, Stage::ended_timed);
}

[[nodiscard]] constexpr bool was_given_up(Stage stage) {
  return is_any_of(stage, Stage::lost, Stage::abandoned);
}

// What is known of the work on one stream between a start and an end event.
struct Bracket {
  Watch watch = Watch::calling;
  Stage stage = Stage::queued;
  Flags flags = 0;
  Placing placing = Placing::compute;
  int result = 0;
  std::optional<std::int64_t> return_ns;
  std::optional<std::int64_t> start_ns;
  std::optional<std::int64_t> duration_ns;
  // For comparing with an abort: the earliest that a measured end can lie, or when it was seen.
  std::optional<std::int64_t> end_ns;
  std::int64_t uncertainty_ns = 0;
  // Null if it has none. Its join is not among them.
  std::shared_ptr<const Dependencies> dependencies;

  void advance(Stage to, std::int64_t time_ns, Field duration, Field uncertainty);

  // Whether no further record can change it.
  [[nodiscard]] bool is_over() const {
    if (!is_watched(watch)) {
      return !awaits_launch(watch);
    }
    return is_any_of(stage, Stage::ended, Stage::ended_timed) || was_given_up(stage);
  }
};

inline void Bracket::advance(Stage to, std::int64_t time_ns, Field duration, Field uncertainty) {
  stage = to;
  if (to == Stage::running_timed || to == Stage::ended_timed) {
    start_ns = time_ns;
    uncertainty_ns = std::max<Field>(plausible(uncertainty), 0);
  }
  // When an end was seen says more about an abort than when it is estimated to have been.
  if (to == Stage::ended_timed && duration >= 0) {
    duration_ns = plausible(duration);
    end_ns = end_ns.value_or(time_ns + plausible(duration) - uncertainty_ns);
  } else if (has_ended(to)) {
    end_ns = end_ns.value_or(time_ns);
  }
}

// Where in the program a call came from, as its record has it.
struct CallOrigin {
  std::uint32_t step = 0;
  std::uint16_t range = 0;
  std::uint16_t stack = 0;

  template <typename Record>
  [[nodiscard]] static CallOrigin of(const Record& record) {
    return {.step = static_cast<std::uint32_t>(record.step),
            .range = static_cast<std::uint16_t>(record.range),
            .stack = static_cast<std::uint16_t>(record.stack)};
  }
};

// What a Call record says, in the row's own terms.
struct RecordedCall {
  std::int64_t start_ns = 0;
  // kNone until it has returned.
  std::int64_t duration_ns = kNone;
  std::int64_t seq = kNone;
  std::int32_t replay = 0;
  std::int32_t thread = 0;
  std::uint64_t count = 0;
  std::uint64_t stream = 0;
  const Communicator* comm = nullptr;
  CallOrigin origin;
  DataType dtype{};
  int peer = 0;
  Op op = Op::other;
  RedOp redop = RedOp::invalid;
  Flags flags = 0;

  [[nodiscard]] std::optional<int> ranks() const {
    return comm != nullptr ? comm->size : std::nullopt;
  }
  [[nodiscard]] std::optional<std::int64_t> bytes() const {
    return has_buffer(op) ? operation_bytes(op, count, dtype, ranks()) : std::nullopt;
  }
};

// One call's part in a launch of several. Negative where unknown.
struct Portion {
  std::int64_t launch = 0;
  std::int64_t share_ns = kNone;
  double algbw_gbs = kNone;
  double busbw_gbs = kNone;
};

// What the profiler plugin has said of a call.
struct KernelReport {
  Bracket bracket{.watch = Watch::replayed};
  std::string_view algo;
  std::string_view proto;
  bool was_heard = false;
};

// All members of a rejected group share one.
using FailureText = std::shared_ptr<const std::string>;

// One wait of the compute stream's or the host's, for launches on other streams.
struct Stall {
  JoinedBy by = JoinedBy::none;
  std::optional<std::int64_t> call_ns;
  // When the compute stream got there.
  std::optional<std::int64_t> time_ns;
  // How far that may be off, if by more than is usual.
  std::int64_t error_ns = 0;
  // On each stream the last launch that it waited for.
  std::vector<Field> launches;
};

// A call, or a replay of a capture's calls.
struct OpenCall {
  std::int64_t id = 0;
  RecordedCall arguments;
  // Used by the first call on each stream of a group, and by a call outside one. Once the call is
  // settled, that of its whole launch.
  Bracket bracket;
  // That first call, until this one is settled. Null if it was lost.
  OpenCall* leader = nullptr;
  // The id of its group's first member.
  Field group = kNone;
  Portion portion;
  FailureText failure;
  // Empty, or one for each of its calls.
  std::vector<KernelReport> kernels;
  // Of a replay.
  std::span<const GraphCall> graph;
  // How many of those the plugin has yet to report, and the first that has yet to become a row.
  std::int32_t kernels_due = 0;
  std::int32_t next_in_graph = 0;
  // Null unless it was waited for from another stream or the host, at a known time.
  std::shared_ptr<const Stall> stall;
  std::int64_t exposed_ns = kNone;
  int launch_ops = 1;
  // How many gaps the reader had passed when it met this call.
  std::uint32_t gaps_before = 0;
  // How much the plugin may say.
  std::optional<Stage> kernel_awaited;
  // Records were lost while it was open, so silence proves nothing.
  bool saw_gap = false;
  bool settled = false;
  bool is_exposure_settled = false;
  // It ran on the compute stream, though perhaps too briefly for polling to say how long.
  bool held_compute = false;

  [[nodiscard]] bool is_timed_by_plugin() const { return kernel_awaited == Stage::ended_timed; }
  [[nodiscard]] int calls() const { return graph.empty() ? 1 : static_cast<int>(graph.size()); }
};

static_assert(sizeof(OpenCall) <= 336);

// A journal of a later release may hold values that we lack.
[[nodiscard]] constexpr Watch watch_from(Field value) {
  const bool known = value >= 0 && value <= static_cast<Field>(Watch::discarded);
  return known ? static_cast<Watch>(value) : Watch::unwatched;
}

[[nodiscard]] constexpr std::optional<Stage> stage_from(Field value) {
  const bool known = value >= 0 && value <= static_cast<Field>(Stage::abandoned);
  return known ? std::optional(static_cast<Stage>(value)) : std::nullopt;
}

[[nodiscard]] constexpr Placing placing_from(Field value) {
  const bool known = value >= 0 && value <= static_cast<Field>(Placing::detached);
  return known ? static_cast<Placing>(value) : Placing::behind;
}

[[nodiscard]] constexpr Op op_from(Field value) {
  const bool known = value >= 0 && value <= static_cast<Field>(Op::all_to_all_v);
  return known ? static_cast<Op>(value) : Op::other;
}

}  // namespace nccltap::journal
