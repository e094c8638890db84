#include "collectors/calls/caller.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "collectors/calls/data_path.h"
#include "collectors/program/call_stacks.h"
#include "collectors/shield.h"

namespace nccltap {

using journal::Watch;

Caller::Caller(const Parts& parts, RowCounter& row_counter, bool measures_cost)
    : parts_(parts),
      has_listeners_(parts.plugin != nullptr || parts.ranges.are_heard() ||
                     parts.stacks != nullptr),
      ids_(row_counter),
      brackets_(parts.clock, parts.gpus, parts.mailbox, measures_cost),
      deferred_(parts.clock, parts.fact_queue, parts.error_texts, parts.mailbox, brackets_),
      replays_({.clock = parts.clock,
                .gpus = parts.gpus,
                .marks = parts.marks,
                .plugin = parts.plugin != nullptr && parts.plugin->times_kernels() ? parts.plugin
                                                                                   : nullptr,
                .mailbox = parts.mailbox,
                .ids = ids_,
                .brackets = brackets_}) {}

void Caller::enter_thread() {
  thread_ = current_thread_id();
  if (parts_.python != nullptr) {
    parts_.python->enter_thread();
  }
}

void Caller::leave_thread() noexcept {
  shielded([this] {
    if (CallEntry* entry = parts_.mailbox.calls.begun()) {
      // The thread was cancelled inside NCCL.
      entry->end = parts_.clock.ticks();
      entry->flags = entry->first_flags;
      entry->watch = Watch::unwatched;
      parts_.mailbox.calls.publish_done();
    }
    for (CallGroup& group : groups_) {
      group.depth = 0;
      drop_group(group, Watch::unwatched, nccl::kSuccess, parts_.clock.ticks());
    }
    deferred_.abandon_all();
  });
  brackets_.release_all();
}

CommState* Caller::prepare_slowly(const nccl::Library& library, nccl::Comm handle,
                                  nccl::Stream stream) noexcept {
  CommState* comm = parts_.comms.find(handle);
  shielded([&] {
    if (comm == nullptr || !comm->is_ready()) {
      comm = parts_.setups.resolve(library, handle);
    }
    deferred_.take_next_call(comm, &stream);
  });
  return comm;
}

// A group is one launch, so all of it goes the way of its first member.
bool Caller::is_paused_in(CallGroup& group) const noexcept {
  if (group.began_paused || !group.members.empty()) {
    return group.began_paused;
  }
  const bool is_paused = parts_.marks.is_paused();
  group.began_paused = is_paused && group.depth > 0;
  return is_paused;
}

CallOrigin Caller::place_here(bool is_work) const noexcept {
  CallOrigin place = parts_.marks.place_here();
  if (parts_.stacks != nullptr) {
    shielded([&] { place.stack = parts_.stacks->take_here(parts_.python, is_work); });
  }
  return place;
}

void Caller::announce(CallEntry& entry, const DataCall& call, const CommState* comm) noexcept {
  // First, so that it begins with the row: naming a new stack takes a while.
  if (parts_.ranges.are_heard()) {
    parts_.ranges.push(call.op, RangeLabel::of_data(entry, comm));
  }
  entry.place = place_here(/*is_work=*/true);
  if (parts_.plugin != nullptr && comm != nullptr && comm->is_ready()) {
    const CallGroup& group = groups_[comm->library->index];
    const std::int64_t first_id = group.members.empty() ? entry.id : group.members.front().id;
    shielded([&] { parts_.plugin->expect(entry, call, *comm, first_id); });
  }
}

bool Caller::add_to_capture(const CallEntry* entry, nccl::Stream stream,
                            const CommState* comm) const noexcept {
  const std::optional<Graphs::CaptureId> capture = parts_.graphs.capture_of(stream);
  shielded([&] {
    if (capture && entry != nullptr) {
      parts_.graphs.add_call(*capture, *entry, comm);
    } else if (capture) {
      parts_.graphs.lose_track();
    }
  });
  return capture.has_value();
}

void Caller::forget(std::int64_t id) const {
  if (parts_.plugin != nullptr) {
    parts_.plugin->forget(id);
  }
  if (parts_.graphs.is_any_capture_open()) {
    parts_.graphs.remove_call(id);
  }
}

void Caller::keep_for_replays(std::int64_t id) const noexcept {
  if (parts_.plugin != nullptr) {
    shielded([&] { parts_.plugin->keep_for_replays(id); });
  }
}

void Caller::end_otherwise(CallInFlight flight, nccl::Result result) noexcept {
  if (flight.entry == nullptr) {
    if (nccl::failed(result)) {
      flight.claim.give_back();
    } else if (CallGroup& group = groups_[flight.library->index]; group.depth > 0) {
      shielded([&] { group.dropped.push_back(flight.claim); });
    } else {
      flight.claim.keep();
    }
    return;
  }
  CallEntry& entry = *flight.entry;
  if (result == nccl::kSuccess && flight.bracket != nullptr) {
    flight.claim.keep();
    end_launched(flight);
  } else {
    entry.end = parts_.clock.ticks();
    entry.flags = entry.first_flags;
    entry.watch = Watch::unwatched;
    shielded([&] {
      if (nccl::failed(result)) {
        end_rejected(flight, result);
      } else if (flight.bracket == nullptr) {
        end_grouped(flight);
      } else {
        end_deferred(flight);
      }
    });
  }
  if (parts_.ranges.are_heard()) {
    parts_.ranges.pop();
    if (entry.watch == Watch::grouped) {
      groups_[flight.library->index].label.add_member(RangeLabel::of_data(entry, flight.claim.comm),
                                                      entry.group_distance == 0);
    }
  }
  parts_.mailbox.calls.publish_done();
}

void Caller::end_grouped(const CallInFlight& flight) {
  CallEntry& entry = *flight.entry;
  CallGroup& group = groups_[flight.library->index];
  const std::int64_t leader =
      group.add(entry.id, flight.claim, entry.stream, flight.is_picked, flight.is_captured);
  entry.group_distance = static_cast<std::uint32_t>(entry.id - group.members.front().id);
  entry.launch_distance = static_cast<std::uint32_t>(entry.id - leader);
  entry.watch = Watch::grouped;
}

void Caller::end_deferred(const CallInFlight& flight) {
  CallEntry& entry = *flight.entry;
  const Bracket& bracket = *flight.bracket;
  flight.claim.keep();
  if (!bracket.has_events()) {
    entry.watch = bracket.watch;
    entry.flags |= bracket.flags;
    return;
  }
  deferred_.add({.bracket = bracket,
                 .first_id = entry.id,
                 .group_first_id = entry.id,
                 .group_last_id = entry.id,
                 .stream = entry.stream},
                {flight.claim.comm});
  entry.watch = Watch::deferred;
}

void Caller::end_rejected(const CallInFlight& flight, nccl::Result result) {
  CallEntry& entry = *flight.entry;
  entry.result = result;
  entry.watch = Watch::rejected;
  entry.flags = 0;
  flight.claim.give_back();
  // A non-blocking launch that fails quickly returns its error, and gives it again when asked.
  if (flight.claim.comm != nullptr) {
    flight.claim.comm->reported_error = result;
  }
  if (flight.bracket != nullptr) {
    brackets_.cancel(*flight.bracket);
  }
  parts_.fact_queue.add_failure(
      entry.id, parts_.error_texts.after_failure(*flight.library, {.result = result}));
  forget(entry.id);
}

std::optional<std::int64_t> Caller::row_in_progress() const {
  const CallEntry* entry = parts_.mailbox.calls.begun();
  return entry != nullptr ? std::optional(entry->id) : std::nullopt;
}

const nccl::Library* Caller::other_open_group(const nccl::Library& library) const noexcept {
  if (groups_[library.index].depth > 0) [[likely]] {
    return nullptr;
  }
  const auto* open =
      std::ranges::find_if(groups_, [](const CallGroup& group) { return group.depth > 0; });
  return open != groups_.end() ? open->library : nullptr;
}

void Caller::begin_group_end(const nccl::Library& library, Op op) noexcept {
  library_ = &library;
  CallGroup& group = groups_[library.index];
  if (group.depth != 1 || group.members.empty()) {
    return;
  }
  const Ticks now = parts_.clock.ticks();
  if (parts_.ranges.are_heard()) [[unlikely]] {
    parts_.ranges.push(Op::group_end, group.label);
  }
  if (op != Op::group_end) {
    return;
  }
  if (group.launches.size() > 1 && parts_.gpus.sample_shift() != 0) {
    group.spread_picks();
  }
  for (StreamLaunch& launch : group.launches) {
    brackets_.open(launch.bracket, launch.first_id, launch.context, launch.stream, launch.is_picked,
                   now);
    if (launch.is_captured) [[unlikely]] {
      launch.bracket.watch = Watch::captured;
    }
  }
  if (parts_.plugin != nullptr) [[unlikely]] {
    for (const CallGroup::Member& member : group.members) {
      if (group.launches[member.launch].bracket.watch == Watch::captured) {
        keep_for_replays(member.id);
      }
    }
  }
}

void Caller::end_group_end(Op op, nccl::Result result) noexcept {
  CallGroup& group = groups_[library_->index];
  const bool is_outermost = group.depth == 1;
  // An end without a start fails, and changes nothing.
  group.depth -= group.depth > 0 ? 1 : 0;
  const bool has_rows = is_outermost && !(group.members.empty() && group.setups.empty());
  if (nccl::failed(result) && !has_rows) [[unlikely]] {
    record_failure(*library_, op, nullptr, result);
  }
  if (!is_outermost) {
    return;
  }
  const Ticks now = parts_.clock.ticks();
  const bool has_range = !group.members.empty() && parts_.ranges.are_heard();
  shielded([&] {
    if (nccl::failed(result)) {
      drop_group(group, Watch::rejected, result, now);
    } else if (op != Op::group_end) {
      drop_group(group, Watch::discarded, result, now);
    } else {
      launch_group(group, result, now);
    }
  });
  group.clear();
  if (has_range) [[unlikely]] {
    parts_.ranges.pop();
  }
}

void Caller::launch_group(CallGroup& group, nccl::Result result, Ticks now) {
  for (std::size_t index = 0; index < group.launches.size(); ++index) {
    StreamLaunch& launch = group.launches[index];
    group.set_range(launch);
    if (result == nccl::kInProgress && launch.bracket.has_events()) {
      deferred_.add(launch, group.comms_of(index));
      post_launch(parts_.mailbox, launch, Watch::deferred, now);
    } else {
      brackets_.close(launch.bracket, now);
      post_launch(parts_.mailbox, launch, launch.bracket.watch, now);
    }
  }
  for (const CallGroup::Member& member : group.members) {
    member.claim.keep();
  }
  for (const SeqClaim& claim : group.dropped) {
    claim.keep();
  }
  if (!group.setups.empty()) [[unlikely]] {
    parts_.setups.end(group.setups, result);
  }
}

void Caller::drop_group(CallGroup& group, Watch watch, nccl::Result result, Ticks now) {
  for (const CallGroup::Member& member : group.members) {
    member.claim.give_back();
    forget(member.id);
  }
  for (const SeqClaim& claim : group.dropped) {
    claim.give_back();
  }
  for (StreamLaunch& launch : group.launches) {
    group.set_range(launch);
    brackets_.cancel(launch.bracket);
    if (watch == Watch::rejected) {
      parts_.fact_queue.add_failure(
          launch.first_id, parts_.error_texts.after_failure(*library_, {.result = result}));
    }
    post_launch(parts_.mailbox, launch, watch, now, result);
  }
  // A thread that ends inside a group has left these undone.
  parts_.setups.end(group.setups, watch == Watch::unwatched ? nccl::kInvalidUsage : result);
  group.clear();
}

void Caller::begin_setup(const nccl::Library& library, const SetupCall& call) noexcept {
  library_ = &library;
  setups_.clear();
  shielded([&] {
    deferred_.take_next_call(parts_.comms.find(call.comm), nullptr);
    const CallOrigin place = place_here(/*is_work=*/creates_communicator(call.op));
    setups_ = parts_.setups.begin(library, call, thread_, place, ids_);
  });
  if (parts_.ranges.are_heard()) {
    for (const OpenSetup& setup : setups_) {
      parts_.ranges.push(call.op, RangeLabel::of_setup(setup.record.id, setup.comm));
    }
  }
}

void Caller::end_setup(nccl::Result result) noexcept {
  for (std::size_t row = 0; parts_.ranges.are_heard() && row < setups_.size(); ++row) {
    parts_.ranges.pop();
  }
  shielded([&] {
    CallGroup& group = groups_[library_->index];
    if (group.depth == 0 || nccl::failed(result)) {
      parts_.setups.end(setups_, result);
      return;
    }
    parts_.setups.take_handles(setups_);
    std::ranges::move(setups_, std::back_inserter(group.setups));
  });
}

void Caller::take_async_state(const nccl::Library& library, nccl::Comm handle,
                              nccl::Result state) noexcept {
  shielded([&] {
    bool is_accounted_for =
        parts_.setups.any_in_progress() && parts_.setups.take_async_state(handle, state);
    CommState* comm = parts_.comms.find(handle);
    if (comm == nullptr) {
      return;
    }
    if (deferred_.any() && deferred_.take_async_state(*comm, state)) {
      is_accounted_for = true;
    }
    // A watchdog goes on asking, and gets the same error each time.
    if (nccl::failed(state) && comm->reported_error.exchange(state) != state && !is_accounted_for) {
      record_failure(library, Op::comm_get_async_error, handle, state);
    }
  });
}

void Caller::link_growth(const nccl::Library& library, nccl::Comm parent,
                         const nccl::UniqueId& id) noexcept {
  shielded([&] { parts_.setups.link_growth(library, parent, id); });
}

void Caller::record_failure(const nccl::Library& library, Op op, nccl::Comm handle,
                            nccl::Result result) noexcept {
  CallEntry* entry = parts_.mailbox.calls.claim();
  if (entry == nullptr) {
    Mailbox::count(parts_.mailbox.calls_dropped);
    return;
  }
  const CommState* comm = parts_.comms.find(handle);
  const Ticks now = parts_.clock.ticks();
  *entry = {.id = ids_.take(now),
            .start = now,
            .place = place_here(/*is_work=*/false),
            .comm = comm != nullptr ? comm->index : 0,
            .thread = thread_,
            .op = op,
            .end = now,
            .result = result,
            .watch = Watch::rejected};
  if (parts_.ranges.are_heard()) {
    parts_.ranges.push(op, RangeLabel::of_setup(entry->id, comm));
    parts_.ranges.pop();
  }
  shielded([&] {
    parts_.binder.note_library(library);
    const bool passes_on = op == Op::group_end || op == Op::comm_get_async_error;
    const ErrorTexts::Failure failure{.op = passes_on ? Op::other : op, .result = result};
    parts_.fact_queue.add_failure(entry->id, parts_.error_texts.after_failure(library, failure));
  });
  parts_.mailbox.calls.publish_done();
}

}  // namespace nccltap
