#include "collectors/graphs/replays.h"

#include <optional>
#include <span>
#include <utility>

#include "collectors/gpu/sampling.h"
#include "collectors/plugin/plugin.h"
#include "collectors/shield.h"

namespace nccltap {

using journal::Watch;

void Replays::begin(const Captures& captures, gpu::Stream stream, std::int32_t thread) noexcept {
  const Ticks now = parts_.clock.ticks();
  std::int64_t calls = 0;
  for (const auto& capture : captures) {
    calls += std::ssize(capture->ids);
  }
  CallEntry entry{.id = parts_.ids.take_run(calls),
                  .start = now,
                  .stream = stream,
                  .place = parts_.marks.place_here(),
                  .thread = thread,
                  .op = static_cast<Op>(journal::Call::kReplay),
                  .end = now,
                  .watch = Watch::grouped};
  const bool is_paused = parts_.marks.is_paused();
  has_rows_ = false;
  for (const auto& capture : captures) {
    // Even one without rows takes its number, so that the next ones still match other ranks'.
    entry.seq = ++capture->replays;
    const bool has_rows = !is_paused && add_entry(*capture, entry, captures.size() == 1);
    if (parts_.plugin != nullptr) [[unlikely]] {
      shielded([&] {
        parts_.plugin->expect_replay(capture->ids,
                                     has_rows ? std::optional(entry.id) : std::nullopt, entry.seq);
      });
    }
    entry.id += std::ssize(capture->ids);
  }
  if (has_rows_) {
    const Capture& first = *captures.front();
    parts_.brackets.open_replay(launch_.bracket, launch_.first_id,
                                first.comm != nullptr ? first.comm->context.load() : nullptr,
                                stream, is_picked(first.replays, parts_.gpus.sample_shift()), now);
  }
}

bool Replays::add_entry(const Capture& capture, const CallEntry& entry, bool is_alone) {
  CallEntry* const place = parts_.mailbox.calls.claim();
  if (place == nullptr) {
    Mailbox::count(parts_.mailbox.calls_dropped, std::ssize(capture.ids));
    return false;
  }
  if (!std::exchange(has_rows_, true)) {
    launch_.first_id = entry.id;
    launch_.group_first_id = entry.id;
  }
  launch_.group_last_id = entry.id;
  *place = entry;
  place->count = capture.ids.size();
  place->comm = capture.graph;
  place->plugin = capture.plugin;
  place->group_distance = static_cast<std::uint32_t>(entry.id - launch_.first_id);
  place->launch_distance = place->group_distance;
  if (is_alone) {
    parts_.mailbox.calls.publish_begun();
  } else {
    parts_.mailbox.calls.publish_done();
  }
  return true;
}

void Replays::end(const Captures& captures, bool was_launched) noexcept {
  for (const auto& capture : std::span(captures).first(was_launched ? 0 : captures.size())) {
    --capture->replays;
    if (parts_.plugin != nullptr) {
      shielded([&] { parts_.plugin->forget_replay(capture->ids); });
    }
  }
  if (!has_rows_) {
    return;
  }
  const Ticks now = parts_.clock.ticks();
  if (was_launched) {
    parts_.brackets.close(launch_.bracket, now);
  } else {
    parts_.brackets.cancel(launch_.bracket);
  }
  const Watch watch = was_launched ? launch_.bracket.watch : Watch::discarded;
  if (CallEntry* const entry = parts_.mailbox.calls.begun()) {
    entry->end = now;
    entry->watch = watch;
    entry->flags = launch_.bracket.flags;
    parts_.mailbox.calls.publish_done();
  } else {
    post_launch(parts_.mailbox, launch_, watch, now);
  }
}

}  // namespace nccltap
