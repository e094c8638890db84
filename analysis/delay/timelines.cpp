#include "analysis/delay/timelines.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

namespace nccltap::analysis::delay {
namespace {

LaunchWaits waits_of(const Dependencies& recorded, std::int64_t called_ns, double called,
                     std::span<const Launch> earlier) {
  const auto time_of = [=](const std::optional<std::int64_t>& time) {
    return or_unknown(time) == kUnknown
               ? kUnseen
               : called + static_cast<double>(or_unknown(time) - called_ns);
  };
  LaunchWaits waits{.fork_call = time_of(recorded.fork_call_ns),
                    .fork = time_of(recorded.fork_ns),
                    .join_call = time_of(recorded.join_call_ns),
                    .join = time_of(recorded.join_ns),
                    .sync_start = time_of(recorded.sync_start_ns),
                    .sync_end = time_of(recorded.sync_end_ns)};
  // Of several waits the first is the long one, since it leaves the GPU idle.
  if (const std::int64_t inside = or_unknown(recorded.sync_dur_ns); inside != kUnknown) {
    waits.sync_end = std::min(waits.sync_end, waits.sync_start + static_cast<double>(inside));
  }
  for (const std::int64_t id : recorded.after.ids()) {
    const auto found = std::ranges::lower_bound(earlier, id, {}, &Launch::id);
    if (found != earlier.end() && found->id == id &&
        (waits.after == kNobody || found->end > earlier[waits.after].end)) {
      waits.after = static_cast<int>(found - earlier.begin());
    }
  }
  return waits;
}

}  // namespace

Timelines::Timelines(const ScannedJob& job, const Stages& stages, StepSample& sample)
    : job_(job),
      sample_(sample),
      run_{.sample = sample,
           .timelines = std::vector<Timeline>(job.layout.ranks.size()),
           .meetings = std::vector<Meetings>(job.workers)},
      blind_(job.workers, std::vector<bool>(sample.steps.size())) {
  for (int rank = 0; rank < std::ssize(job.layout.ranks); ++rank) {
    // Megatron's scripts set it on AMD's GPUs too, where nothing reads it.
    const Process& process = job.layout.process_of(rank);
    run_.timelines[rank].has_one_queue = process.vendor() == Vendor::nvidia &&
                                         process.find_fact("CUDA_DEVICE_MAX_CONNECTIONS") == "1";
    followers_.push_back({.cutter = StepCutter(job, stages, rank, sample.follows_marks)});
  }
}

void Timelines::add_row(const Row& row, const RowContext& context) {
  const int rank = context.owner.rank;
  Follower& follower = followers_[rank];
  if (context.launch != nullptr) {
    if (const std::optional<CutStep> ended = follower.cutter.add(row, context)) {
      end_step(rank, *ended);
    }
    follower.kept_latest = false;
    if (!context.has_peers || context.owner.endpoint == kNobody) {
      return;
    }
    const Entry& launch = *context.launch;
    const std::vector<Period>& windows = sample_.windows;
    const std::size_t window = follower.window;
    while (launch.traits.timed && follower.window < windows.size() &&
           launch.start > windows[follower.window].until) {
      ++follower.window;
    }
    const bool has_gap = std::exchange(follower.gaps, context.gaps) != context.gaps;
    follower.kept_latest = launch.traits.timed && follower.window < windows.size() &&
                           (launch.end >= windows[follower.window].from ||
                            (follower.is_keeping && follower.window == window));
    const bool was_keeping = std::exchange(follower.is_keeping, follower.kept_latest);
    if (follower.kept_latest) {
      keep(row, context, !was_keeping || has_gap);
    }
  }
  if (follower.kept_latest && was_launched(row)) {
    Launch& launch = run_.timelines[rank].launches.back();
    ++launch.calls;
    (row.op == Op::recv ? follower.received : follower.sent) +=
        static_cast<float>(std::max<std::int64_t>(or_unknown(row.bytes), 0));
    launch.bytes = std::max(follower.sent, follower.received);
    // Before its arrival a launch waits for nobody, though its start event may have fired.
    const auto exposed = static_cast<float>(std::max<std::int64_t>(or_unknown(row.exposed_ns), 0));
    launch.exposed =
        std::min(launch.exposed + exposed, static_cast<float>(launch.end - launch.arrival));
  }
}

void Timelines::keep(const Row& row, const RowContext& context, bool is_after_break) {
  const Entry& entry = *context.launch;
  Follower& follower = followers_[context.owner.rank];
  Timeline& timeline = run_.timelines[context.owner.rank];
  const auto index = static_cast<int>(timeline.launches.size());
  if (follower.ranges.empty() ||
      follower.ranges.back().from + follower.ranges.back().count != entry.launch) {
    follower.ranges.push_back({.from = entry.launch, .first = index});
  }
  ++follower.ranges.back().count;
  follower.sent = follower.received = 0;
  if (follower.step.count++ == 0) {
    follower.step.first = index;
    follower.step.position = follower.cutter.position();
  } else if (is_after_break) {
    follower.step.position = kNobody;
  }
  // Without streams, each communicator is taken to have its own.
  const std::uint64_t stream = row.stream.value_or(context.owner.endpoint);
  // The graph needs to know when it was ready, and has an edge for its communicator's turn.
  const GpuSpan span = gpu_span_of(row);
  const double ready = entry.start + static_cast<double>(span.arrival - span.start);
  Launch launch{
      .id = row.launch.value_or(row.id),
      .seq = row.seq.value_or(0),
      .arrival = ready,
      .end = entry.end,
      .met = ready,
      .uncertainty = entry.uncertainty,
      .stack = static_cast<int>(row.stack.value_or(kNobody)),
      .stream = static_cast<std::uint32_t>(stream ^ (stream >> 32)),
      .group = job_.layout.endpoints[context.owner.endpoint].group,
      .op = row.op,
      .joined_by = entry.traits.in_replay ? JoinedBy::order : row.joined_by,
      .is_after_break = is_after_break,
      .is_polled = entry.traits.polled,
      .is_too_short = !entry.traits.has_duration,
      .is_transfer = row.kind == Kind::p2p,
      .is_on_default_stream = row.stream == 0U,
      .is_replay = entry.traits.in_replay,
      .is_opaque = entry.traits.in_replay || job_.layout.group_of(entry.endpoint).missing() > 0};
  launch.error = (2 * entry.uncertainty) + static_cast<float>(job_.clocks.error_in(launch.group));
  launch.exposed = entry.traits.in_replay ? static_cast<float>(entry.length()) : 0;
  if (entry.traits.has_host_times) {
    launch.called = entry.called;
    launch.returned =
        entry.called + static_cast<double>(or_unknown(row.launch_return_ns) - call_time_of(row));
  }
  if (row.dependencies != nullptr && entry.traits.has_host_times) {
    launch.waits = static_cast<int>(timeline.waits.size());
    timeline.waits.push_back(
        waits_of(*row.dependencies, call_time_of(row), entry.called, timeline.launches));
  }
  timeline.launches.push_back(launch);
}

void Timelines::end_step(int rank, const CutStep& step) {
  RankStep kept = std::exchange(followers_[rank].step, {});
  if (kept.count > 0) {
    static_cast<CutStep&>(kept) = step;
    kept.rank = rank;
    kept.is_timed = step.is_timed && kept.position != kNobody;
    kept.is_whole = step.is_whole && kept.position == 0 && kept.count == step.launches;
    run_.timelines[rank].steps.push_back(kept);
  }
}

Meetings::Member Timelines::member_of(const Entry& entry) const {
  const int rank = job_.layout.endpoints[entry.endpoint].rank;
  const std::vector<KeptRange>& ranges = followers_[rank].ranges;
  const auto next = std::ranges::upper_bound(ranges, entry.launch, {}, &KeptRange::from);
  if (next == ranges.begin() || entry.launch >= std::prev(next)->from + std::prev(next)->count) {
    return {.launch = kNobody};
  }
  const KeptRange& range = *std::prev(next);
  const int launch = range.first + static_cast<int>(entry.launch - range.from);
  return {rank, launch,
          std::max(run_.timelines[rank].launches[launch].arrival - entry.arrival, 0.0)};
}

// An all-to-all is one meeting, so those of its sends and receives are not needed.
void Timelines::add_entries(std::span<const Entry> entries) {
  for (const Entry& entry : entries) {
    if (entry.kind == EntryKind::all_to_all) {
      if (const Meetings::Member member = member_of(entry); member.launch != kNobody) {
        Launch& launch = run_.timelines[member.rank].launches[member.launch];
        launch.is_transfer = false;
        launch.op = Op::all_to_all;
      }
    }
  }
}

// Otherwise a short wait would count as work, and a slow rank look like its peers. Each such wait
// is mostly noise, but their sum is not, if the ranks have one clock.
void Timelines::end_together(const Match& match) {
  const double end = std::ranges::max(match.members, {}, &Entry::end).end;
  for (const Entry& entry : match.members) {
    const Meetings::Member member = member_of(entry);
    if (member.launch == kNobody || entry.traits.has_duration) {
      continue;
    }
    Launch& launch = run_.timelines[member.rank].launches[member.launch];
    launch.end = end;
    launch.is_too_short = !match.of_any.has_duration;
    launch.ends_with_peers = true;
    if (launch.joined_by == JoinedBy::order) {
      launch.exposed = static_cast<float>(end - launch.arrival);
    } else if (launch.waits != kNobody) {
      const double join = run_.timelines[member.rank].waits[launch.waits].join;
      launch.exposed = static_cast<float>(
          join == kUnseen ? 0 : std::max(end - std::max(join, launch.arrival), 0.0));
    }
  }
}

void Timelines::add_match(int worker, const Match& match) {
  if (!match.whole || !match.of_all.timed) {
    for (const Entry& member : match.members) {
      if (const JobStep* const step = member.traits.timed ? sample_.step_at(member.end) : nullptr) {
        blind_[worker][step - sample_.steps.data()] = true;
      }
    }
    return;
  }
  const Entry& first = match.members.front();
  const Meetings::Member kept = member_of(first);
  if (kept.launch == kNobody || !std::isfinite(job_.clocks.error_in(match.group)) ||
      (first.kind == EntryKind::transfer &&
       !run_.timelines[kept.rank].launches[kept.launch].is_transfer)) {
    return;
  }
  if (!match.of_all.has_duration && !match.of_any.fused && first.needs_everyone() &&
      job_.clocks.error_in(match.group) == 0) {
    end_together(match);
  }
  Meetings& meetings = run_.meetings[worker];
  for (const Entry& entry : match.members) {
    if (const Meetings::Member member = member_of(entry); member.launch != kNobody) {
      meetings.members.push_back(member);
    }
  }
  meetings.ends.push_back(meetings.members.size());
}

KeptRun Timelines::finish() {
  for (int rank = 0; rank < std::ssize(followers_); ++rank) {
    end_step(rank, followers_[rank].cutter.finish());
  }
  for (const std::vector<bool>& blind : blind_) {
    for (std::size_t step = 0; step < blind.size(); ++step) {
      if (blind[step]) {
        sample_.distrust(step);
      }
    }
  }
  return std::move(run_);
}

}  // namespace nccltap::analysis::delay
