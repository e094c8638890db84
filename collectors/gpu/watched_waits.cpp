#include "collectors/gpu/watched_waits.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <utility>

namespace nccltap {
namespace {

// A fork or join is known this well if the looks were about on time.
constexpr std::int64_t kUsualError = 3 * kMillisecond;

std::uint32_t lead_of(std::int64_t time, std::int64_t later) {
  return static_cast<std::uint32_t>(std::min<journal::Field>(
      journal::Lead::of(time, later), std::numeric_limits<std::uint32_t>::max()));
}

}  // namespace

void WatchedWaits::add(const Mailbox& from, const WaitEntry& entry) {
  const bool is_join = entry.joined_by != JoinedBy::none;
  if (!is_join) {
    launches_[entry.id] = {.entry = entry};
  }
  if (entry.more > 0) {
    begun_joins_[&from].push_back(entry.id);
  } else if (is_join || entry.point.event != nullptr) {
    std::deque<Mark>& marks = lanes_[entry.compute_stream].marks;
    const auto place = std::ranges::upper_bound(
        marks, entry.point.called, {}, [](const Mark& one) { return one.entry.point.called; });
    marks.insert(place, {entry, std::exchange(begun_joins_[&from], {})});
  }
}

gpu::Result WatchedWaits::poll(SpentEvents& spent) {
  saw_change_ = false;
  gpu::Result result = gpu::kSuccess;
  for (auto item = lanes_.begin(); item != lanes_.end() && result == gpu::kSuccess;) {
    Lane& lane = item->second;
    result = poll(lane, spent);
    item = lane.marks.empty() ? lanes_.erase(item) : std::next(item);
  }
  return result;
}

gpu::Result WatchedWaits::poll(Lane& lane, SpentEvents& spent) {
  const GpuTiming& timing = context_.timing();
  for (; !lane.marks.empty() && context_.is_usable(); lane.marks.pop_front()) {
    const WaitEntry& entry = lane.marks.front().entry;
    std::optional<Estimate> time;
    if (entry.point.event != nullptr) {
      const std::int64_t asked = host_.now();
      if (const gpu::Result result = timing.poll(entry.point.event); result != gpu::kSuccess) {
        lane.blocked_at = asked;
        lane.blocked_mark = entry.point.called;
        return result == gpu::kNotReady ? gpu::kSuccess : result;
      }
      const std::int64_t marked = scale_.time_of(entry.point.called);
      const std::int64_t earliest =
          entry.point.called >= lane.blocked_mark ? std::max(marked, lane.blocked_at) : marked;
      time = timing.time_of(entry.point.event, marked, Estimate::between(earliest, host_.now()));
      spent.add(timing.point_kind(), entry.point.event);
    }
    saw_change_ = true;
    if (entry.joined_by != JoinedBy::none) {
      post_join(lane.marks.front(), time);
    } else if (const auto launch = launches_.find(entry.id); launch != launches_.end()) {
      launch->second.is_fork_reached = true;
      if (time && time->error <= kUsualError) {
        launch->second.fork_time = time->time;
      }
    }
  }
  return gpu::kSuccess;
}

void WatchedWaits::post_join(const Mark& mark, std::optional<Estimate> time) {
  const std::int64_t called = scale_.time_of(mark.entry.point.called);
  const std::size_t others = mark.others.size();
  for (std::size_t index = 0; index <= others; ++index) {
    mailbox_.post({.id = index < others ? mark.others[index] : mark.entry.id,
                   .time = time ? time->time : called,
                   .duration = time ? journal::Lead::of(called, time->time) : 0,
                   .uncertainty = time && time->error > kUsualError ? time->error : 0,
                   .type = LaunchUpdate::Type::join,
                   .joined_by = mark.entry.joined_by,
                   .more = static_cast<std::uint8_t>(others - index)});
  }
}

void WatchedWaits::describe(LaunchUpdate& progress, bool is_last) {
  const auto found = launches_.find(progress.id);
  if (found == launches_.end()) {
    return;
  }
  const auto& [entry, is_fork_reached, fork_time] = found->second;
  const auto lead_of_ticks = [&](Ticks ticks) {
    return lead_of(scale_.time_of(ticks), progress.time);
  };
  // A fork that is reached after the launch's start was marked too late, and was no later than
  // that.
  if (entry.point.event != nullptr && (fork_time || !is_fork_reached)) {
    progress.fork = lead_of(fork_time.value_or(progress.time), progress.time);
    progress.fork_call = entry.was_foreseen ? lead_of_ticks(entry.point.called) : 0;
  }
  if (const HostWait& wait = entry.host_wait; wait.end != 0) {
    progress.sync_start = lead_of_ticks(wait.start);
    progress.sync_end = lead_of_ticks(wait.end);
    if (wait.gaps != 0) {
      // The rest of the span as it is stored, which is rounded and may be cut short.
      const std::int64_t inside = scale_.length_of(wait.end - wait.start - wait.gaps);
      const std::int64_t inside_us =
          std::max<std::int64_t>(inside + (kMicrosecond / 2), 0) / kMicrosecond;
      const std::int64_t span_us = std::int64_t{progress.sync_start} - progress.sync_end;
      progress.sync_gaps =
          static_cast<std::uint32_t>(std::max<std::int64_t>(span_us - inside_us, 0));
    }
  }
  progress.after = entry.after;
  if (is_last) {
    launches_.erase(found);
  }
}

void WatchedWaits::give_up(SpentEvents& spent) {
  for (const auto& [key, lane] : lanes_) {
    for (const Mark& mark : lane.marks) {
      spent.add(context_.timing().point_kind(), mark.entry.point.event);
    }
  }
  lanes_.clear();
  begun_joins_.clear();
  launches_.clear();
  saw_change_ = false;
}

}  // namespace nccltap
