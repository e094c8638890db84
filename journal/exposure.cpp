#include "journal/exposure.h"

#include <algorithm>
#include <span>

#include "journal/row_filling.h"
#include "model/bandwidth.h"
#include "model/numbers.h"

namespace nccltap::journal {
namespace {

constexpr std::uint64_t kPerThreadStream = 2;
constexpr std::size_t kMostStreamsInWait = 1024;

// When a launch was on the GPU.
struct Measured {
  std::int64_t start = 0;
  // Where polling could not resolve it, the latest that it can be.
  std::int64_t end = 0;
  bool is_resolved = false;
};

std::optional<Measured> measured(const OpenCall& call, const Survey& survey) {
  const Bracket& bracket = call.is_timed_by_plugin() && !call.kernels.empty()
                               ? call.kernels.front().bracket
                               : call.bracket;
  if (bracket.stage != Stage::ended_timed || !bracket.start_ns ||
      (survey.has_aborts() && is_voided_by_abort(call, survey))) {
    return std::nullopt;
  }
  return Measured{
      .start = *bracket.start_ns,
      .end = *bracket.start_ns + bracket.duration_ns.value_or(3 * bracket.uncertainty_ns),
      .is_resolved = bracket.duration_ns.has_value()};
}

// The id of the first call that events time together with it.
Field launch_of(const OpenCall& call) {
  return call.leader != nullptr ? call.leader->id : call.portion.launch;
}

struct MeasuredCall {
  OpenCall* call = nullptr;
  Measured times;
  // Equal for calls that share those times.
  Field launch = 0;
};

void divide(std::span<const MeasuredCall> calls, std::int64_t exposed_ns) {
  std::vector<LaunchMember> members;
  members.reserve(calls.size());
  for (const MeasuredCall& member : calls) {
    members.push_back({.bytes = member.call->arguments.bytes()});
  }
  share_by_bytes(members, exposed_ns);
  for (std::size_t index = 0; index < calls.size(); ++index) {
    calls[index].call->exposed_ns = members[index].share_ns;
  }
}

// Each launch, in the order of their ends, gets the time since the one before.
void divide_in_turn(std::span<const MeasuredCall> calls, std::int64_t still_since,
                    bool fills_gaps) {
  for (auto first = calls.begin(); first != calls.end();) {
    const auto next = std::find_if(
        first, calls.end(), [&](const MeasuredCall& one) { return one.launch != first->launch; });
    const Measured& times = first->times;
    // What its own stream did just before it, such as a copy into its buffer, is part of it.
    const bool counts_before_start = fills_gaps && first->call->bracket.placing == Placing::forked;
    const std::int64_t from =
        counts_before_start ? still_since : std::max(still_since, times.start);
    if (times.is_resolved || times.end <= from) {
      divide({first, next}, std::max<std::int64_t>(times.end - from, 0));
    }
    still_since = std::max(still_since, times.is_resolved ? times.end : times.start);
    first = next;
  }
}

}  // namespace

Exposure::Stream Exposure::stream_of(const OpenCall& call) {
  const RecordedCall& arguments = call.arguments;
  return {arguments.comm != nullptr ? arguments.comm->device.value_or(-1) : -1, arguments.stream,
          arguments.stream == kPerThreadStream ? arguments.thread : 0};
}

void Exposure::add(const Join& record, const OpenCall* launch) {
  if (launch != nullptr && awaited_.size() < kMostStreamsInWait) {
    awaited_.emplace_back(stream_of(*launch), launch->id);
  }
  if (record.more > 0) {
    return;
  }
  const std::int64_t time_ns = survey_.unix_ns(
      std::clamp<Field>(record.time_us, 0, kLargestField / kMicrosecond) * kMicrosecond);
  const auto stall = std::make_shared<Stall>();
  stall->by = record.by == static_cast<Field>(JoinedBy::host) ? JoinedBy::host : JoinedBy::stream;
  stall->call_ns = Lead::before(time_ns, record.call);
  stall->time_ns = stall->call_ns ? std::optional(time_ns) : std::nullopt;
  stall->error_ns =
      std::clamp<Field>(record.error_us, 0, kLargestField / kMicrosecond) * kMicrosecond;
  for (const auto& [stream, id] : awaited_) {
    stall->launches.push_back(id);
    std::deque<Wait>& waits = waits_[stream];
    waits.insert(std::ranges::upper_bound(waits, id, {}, &Wait::launch), {id, stall});
    const Field oldest = window_.calls().empty() ? id : launch_of(*window_.calls().front());
    while (waits.front().launch < std::min(oldest, id)) {
      waits.pop_front();
    }
  }
  awaited_.clear();
}

const Exposure::Wait* Exposure::wait_for(const OpenCall& call) const {
  const auto found = waits_.find(stream_of(call));
  if (found == waits_.end()) {
    return nullptr;
  }
  const auto first = std::ranges::lower_bound(found->second, launch_of(call), {}, &Wait::launch);
  return first != found->second.end() ? &*first : nullptr;
}

bool Exposure::gather(const OpenCall& call, bool may_wait) {
  const bool is_on_compute = call.bracket.placing == Placing::compute;
  const Wait* const wait = is_on_compute ? nullptr : wait_for(call);
  if (wait == nullptr && !is_on_compute && may_wait) {
    return false;
  }
  stall_ = wait != nullptr && wait->stall->time_ns ? wait->stall : nullptr;
  const auto belongs = [&](const OpenCall& other) {
    if (!stall_) {
      return launch_of(other) == launch_of(call);
    }
    const Wait* const its_wait = wait_for(other);
    return its_wait != nullptr && its_wait->stall == stall_;
  };
  const Field last = stall_ ? std::ranges::max(stall_->launches) : call.id;
  Field group = kNone;
  gathered_.clear();
  for (const CallPointer& other : window_.calls()) {
    if (other->id > last && (group == kNone || other->group != group)) {
      break;
    }
    group = other->group;
    if (!other->is_exposure_settled && other->graph.empty() && belongs(*other)) {
      gathered_.push_back(other.get());
    }
  }
  gathered_for_ = call.id;
  complete_ = 0;
  return true;
}

void Exposure::share_out() {
  // Where some launch has no times, the stream may have stood still for that one first.
  bool knows_all = !survey_.is_sampled;
  std::vector<MeasuredCall> calls;
  for (OpenCall* call : gathered_) {
    const Placing placing = call->bracket.placing;
    if (!call->settled || (stall_ && placing == Placing::compute)) {
      knows_all = knows_all && call->settled;
      continue;
    }
    call->is_exposure_settled = true;
    call->stall = stall_;
    const std::optional<Measured> times = measured(*call, survey_);
    knows_all = knows_all && (times || call->bracket.watch == Watch::rejected);
    // A stream that never waits and is never waited for is its own compute stream.
    if (times && (stall_ || is_any_of(placing, Placing::compute, Placing::detached))) {
      calls.push_back({call, *times, call->is_timed_by_plugin() ? call->id : launch_of(*call)});
    }
  }
  gathered_for_.reset();
  if (calls.empty()) {
    return;
  }
  std::ranges::sort(calls, {}, [](const MeasuredCall& one) {
    return std::tuple(one.times.end, one.launch, one.call->id);
  });

  const Stream stream = stream_of(*calls.front().call);
  const Measured& last = calls.back().times;
  if (stall_) {
    const std::int64_t since =
        stop(stream, stall_->time_ns.value_or(0), last.is_resolved ? last.end : 0);
    divide_in_turn(calls, since, knows_all && stall_->by == JoinedBy::stream);
  } else {
    divide_in_turn(calls, hold(stream, last.end), false);
  }
}

void Exposure::settle_alone(OpenCall& call) {
  if (!survey_.saw_waits || call.is_exposure_settled || !is_timed(call) ||
      call.bracket.placing != Placing::compute) {
    return;
  }
  const std::optional<Measured> times = measured(call, survey_);
  call.held_compute = times.has_value();
  if (!times || !times->is_resolved) {
    return;
  }
  const std::int64_t length = times->end - times->start;
  const bool has_share = call.group != kNone && !call.is_timed_by_plugin();
  call.exposed_ns = has_share ? call.portion.share_ns : length;
  const std::int64_t from = hold(stream_of(call), times->end);
  if (from > times->start && call.exposed_ns > 0) {
    const auto left = static_cast<double>(std::max<std::int64_t>(times->end - from, 0));
    call.exposed_ns = static_cast<std::int64_t>(static_cast<double>(call.exposed_ns) * left /
                                                static_cast<double>(length));
  }
}

std::int64_t Exposure::stop(const Stream& stream, std::int64_t from_ns, std::int64_t until_ns) {
  Stop& last = last_stops_[std::get<0>(stream)];
  const std::int64_t since = last.from_ns <= from_ns ? std::max(from_ns, last.until_ns) : from_ns;
  last = {.from_ns = from_ns, .until_ns = std::max(since, until_ns)};
  return since;
}

std::int64_t Exposure::hold(const Stream& stream, std::int64_t until_ns) {
  Holder& holder = holders_[std::get<0>(stream)];
  if (holder.stream != stream) {
    holder = {.stream = stream,
              .others_until_ns = std::max(holder.until_ns, holder.others_until_ns)};
  }
  holder.until_ns = std::max(holder.until_ns, until_ns);
  return holder.others_until_ns;
}

}  // namespace nccltap::journal
