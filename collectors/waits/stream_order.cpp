#include "collectors/waits/stream_order.h"

#include <sched.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "collectors/waits/blocking_streams.h"
#include "model/process.h"

namespace nccltap {
namespace {

using journal::Placing;

constexpr StreamBits kLegacyBit = 1;
// More than any job launches on one stream before its compute stream waits for the first.
constexpr std::uint32_t kLongestUnjoined = 256;
constexpr unsigned kPositionBits = 56;

bool is_legacy(gpu::Stream stream) {
  return gpu::is_default_stream(stream) && stream != gpu::per_thread_stream();
}

void clear(Precedents& precedents) {
  for (Shared<SideLaunch>& launch : precedents.launches) {
    launch = SideLaunch{};
  }
  precedents.position = 0;
  precedents.upstream = 0;
}

ComputeStream* as_compute(const StreamState& stream) {
  ComputeStream* const gpu = stream.gpu;
  return gpu != nullptr && gpu->stream == &stream ? gpu : nullptr;
}

}  // namespace

void StreamOrder::add_gpu(GpuContext& context) {
  if (context.compute_stream() != nullptr) {
    return;
  }
  const std::span known(gpus_.data(), gpu_count_);
  const std::size_t place =
      std::ranges::find_if(known,
                           [](const ComputeStream& gpu) {
                             return gpu.context.get()->state() == GpuContext::State::dead;
                           }) -
      known.begin();
  if (place == kMostGpus) {
    lose_track();
    return;
  }
  ComputeStream& gpu = gpus_[place];
  for (ForeseenFork& fork : gpu.foreseen) {
    fork.event = nullptr;
  }
  gpu.context = &context;
  gpu.position = std::max<std::uint64_t>(gpu.position, place << kPositionBits);
  make_legacy_compute(gpu);
  gpu_count_ = std::max(known.size(), place + 1);
  context.set_compute_stream(&gpu);
}

std::string_view StreamOrder::sight() const {
  if (!has_seen_waits_) {
    return fact::kUnseen;
  }
  return has_lost_track_ ? fact::kPartlySeen : fact::kSeen;
}

// With one GPU, the driver is asked only before it matters: see may_be_current.
ComputeStream* StreamOrder::current_gpu() {
  const std::span known(gpus_.data(), gpu_count_.load(std::memory_order_acquire));
  if (known.size() < 2) [[likely]] {
    return known.empty() ? nullptr : known.data();
  }
  gpu::Context current = nullptr;
  driver_.get_current(&current);
  const auto found = std::ranges::find_if(known, [&](const ComputeStream& gpu) {
    return gpu.context.get()->handle() == current && gpu.context.get()->is_usable();
  });
  return found != known.end() ? &*found : nullptr;
}

bool StreamOrder::may_be_current(const ComputeStream& gpu) const {
  gpu::Context current = nullptr;
  driver_.get_current(&current);
  return current == nullptr || current == gpu.context.get()->handle();
}

// Our events can go only on streams of their own context.
bool StreamOrder::is_on(const ComputeStream& gpu, const StreamState& stream) {
  if (gpu::is_default_stream(stream.handle)) {
    return streams_.find(key_of(stream.handle, gpu)) == &stream;
  }
  gpu::Context owner = nullptr;
  return driver_.stream_context == nullptr ||
         (driver_.stream_context(stream.handle, &owner) == gpu::kSuccess &&
          owner == gpu.context.get()->handle());
}

StreamState* StreamOrder::state_of(gpu::Stream stream, ComputeStream* gpu) {
  auto key = reinterpret_cast<std::uintptr_t>(stream);
  if (gpu::is_default_stream(stream)) {
    gpu = gpu != nullptr ? gpu : current_gpu();
    if (gpu == nullptr) {
      return nullptr;
    }
    key = key_of(stream, *gpu);
  }
  StreamState* const known = streams_.find(key);
  return known != nullptr ? known : add_stream(key, stream);
}

StreamState* StreamOrder::add_stream(std::uintptr_t key, gpu::Stream stream) {
  if (stream == gpu::per_thread_stream()) {
    BlockingStreams::note_stream(0);
  }
  StreamState* const state = streams_.add(key, [this](const StreamState& other) {
    return as_compute(other) == nullptr && !is_unjoined(other.latest);
  });
  if (state == nullptr) {
    lose_track();
    return nullptr;
  }
  clear(state->precedents);
  state->handle = stream;
  state->bit = is_legacy(stream) ? kLegacyBit : StreamBits{2} << (streams_added_++ % 63);
  state->gpu = nullptr;
  state->awaited = 0;
  state->latest = SideLaunch{};
  state->was_left_to_host = false;
  state->unjoined = 0;
  state->launches_since_wait = 0;
  state->feeders = 0;
  state->forked_at = 0;
  return state;
}

bool StreamOrder::is_unjoined(SideLaunch launch) {
  const auto id = static_cast<std::int64_t>(launch.id);
  return launch.exists && id >= streams_.at(launch.stream).joined_below;
}

ComputeStream* StreamOrder::record(const void* event, gpu::Stream stream) {
  const auto key = reinterpret_cast<std::uintptr_t>(event);
  StreamState* const source = state_of(stream);
  EventState* state = events_.find(key);
  if (state == nullptr && source != nullptr) {
    state = events_.add(key, [this](const EventState& other) {
      return std::ranges::none_of(other.precedents.launches,
                                  [this](SideLaunch one) { return is_unjoined(one); });
    });
    has_lost_track_.ensure(has_lost_track_ || state == nullptr);
  }
  if (state == nullptr) {
    return nullptr;
  }
  if (source == nullptr) {
    events_.remove(*state);
    return nullptr;
  }
  state->stream = source;
  Precedents& recorded = state->precedents;
  Precedents& tail = source->precedents;
  ComputeStream* const gpu = as_compute(*source);
  if (gpu != nullptr) {
    gpu->records_since_join = std::min(gpu->records_since_join + 1, kTurnMask);
    gpu->position = (gpu->position | kTurnMask) + 1 + gpu->records_since_join;
    gpu->is_at_record.ensure(true);
  }
  for (std::size_t index = 0; index < tail.launches.size(); ++index) {
    recorded.launches[index] = tail.launches[index].get();
  }
  recorded.position = gpu != nullptr ? gpu->position.get() : tail.position.get();
  recorded.upstream = (gpu != nullptr ? 0 : tail.upstream.get()) | source->bit;
  tail.upstream = 0;
  streams_used_here_ |= source->bit;
  if (gpu != nullptr ? gpu->is_proven : source->latest.get().exists) {
    has_seen_waits_.ensure(true);
  }
  const bool is_foreseen =
      gpu != nullptr && gpu->forks_to_foresee > 0 &&
      (gpu->turn_to_foresee == kEveryTurn || gpu->records_since_join == gpu->turn_to_foresee);
  return is_foreseen ? gpu : nullptr;
}

void StreamOrder::wait(gpu::Stream stream, const void* event, Joins& joins) {
  StreamState* const waiter = state_of(stream);
  if (waiter == nullptr) {
    return;
  }
  streams_used_here_ |= waiter->bit;
  const EventState* const state = events_.find(reinterpret_cast<std::uintptr_t>(event));
  // PyTorch has a stream wait for its own event after each blocking call, which changes nothing.
  // The bit tells it from an earlier stream in the same place.
  if (state != nullptr && state->stream == waiter &&
      (state->precedents.upstream & waiter->bit) != 0) {
    return;
  }
  waiter->awaited = waiter->awaited | waiter->bit;
  if (state == nullptr) {
    return;
  }
  const Precedents& awaited = state->precedents;
  Precedents& tail = waiter->precedents;
  tail.upstream = tail.upstream | awaited.upstream;
  waiter->awaited = waiter->awaited | awaited.upstream;
  tail.position = std::max(tail.position.get(), awaited.position.get());
  if (std::ranges::none_of(awaited.launches, [this](SideLaunch one) { return is_unjoined(one); })) {
    return;
  }

  joins.is_worth_marking = true;
  take_over_if_due(*waiter, awaited, joins);
  ComputeStream* const gpu = as_compute(*waiter);
  if (gpu != nullptr && gpu::is_default_stream(stream) && !may_be_current(*gpu)) {
    return;
  }
  joins.gpu = gpu;
  for (const SideLaunch launch : awaited.launches) {
    if (!is_unjoined(launch)) {
      continue;
    }
    if (gpu == nullptr) {
      merge(launch, tail);
    } else if (streams_.at(launch.stream).gpu == gpu) {
      join(launch, JoinedBy::stream, joins);
      gpu->is_proven.ensure(true);
      gpu->is_at_record.ensure(false);
      gpu->records_since_join = 0;
    }
  }
}

void StreamOrder::take_over_if_due(StreamState& waiter, const Precedents& awaited, Joins& joins) {
  for (const SideLaunch launch : awaited.launches) {
    const StreamState& side = streams_.at(launch.stream);
    ComputeStream* const gpu = side.gpu;
    if (is_unjoined(launch) && gpu != nullptr && !gpu->is_proven && gpu->stream != &waiter &&
        &side != &waiter && (side.feeders & waiter.bit) != 0 && is_on(*gpu, waiter)) {
      // It may have waited for the earlier ones long ago.
      joins.is_worth_marking = side.unjoined < kLongestUnjoined;
      make_compute(*gpu, waiter, true);
      return;
    }
  }
}

void StreamOrder::merge(SideLaunch launch, Precedents& into) {
  Shared<SideLaunch>* vacant = nullptr;
  for (Shared<SideLaunch>& place : into.launches) {
    const SideLaunch other = place;
    if (other.exists && other.stream == launch.stream) {
      place = launch.id > other.id ? launch : other;
      return;
    }
    vacant = vacant == nullptr && !is_unjoined(other) ? &place : vacant;
  }
  if (vacant != nullptr) {
    *vacant = launch;
  } else {
    lose_track();
  }
}

void StreamOrder::join(SideLaunch launch, JoinedBy by, Joins& joins) {
  if (joins.count == joins.ids.size()) {
    lose_track();
    return;
  }
  StreamState& side = streams_.at(launch.stream);
  const auto picked =
      static_cast<std::int64_t>(launch.id) - static_cast<std::int64_t>(launch.to_picked);
  if (launch.to_picked != SideLaunch::kNonePicked && picked >= side.joined_below) {
    joins.ids[joins.count++] = picked;
  }
  side.joined_below = static_cast<std::int64_t>(launch.id) + 1;
  side.was_left_to_host = by == JoinedBy::host;
  side.unjoined = 0;
  has_seen_waits_.ensure(true);
}

void StreamOrder::make_compute(ComputeStream& gpu, StreamState& stream, bool is_proven) {
  const SideLaunch latest = stream.latest;
  stream.joined_below =
      latest.exists ? static_cast<std::int64_t>(latest.id) + 1 : stream.joined_below.get();
  stream.unjoined = 0;
  stream.gpu = &gpu;
  clear(stream.precedents);
  gpu.stream = &stream;
  gpu.key = key_of(stream.handle, gpu);
  gpu.bit = stream.bit.get();
  gpu.is_proven = is_proven;
  gpu.is_at_record = false;
  gpu.first_position = gpu.position + 1;
}

void StreamOrder::make_legacy_compute(ComputeStream& gpu) {
  gpu.stream = nullptr;
  gpu.key = 0;
  if (StreamState* const legacy = state_of(nullptr, &gpu)) {
    make_compute(gpu, *legacy, false);
  }
}

void StreamOrder::forget_event(const void* event) {
  if (const EventState* const known = events_.find(reinterpret_cast<std::uintptr_t>(event))) {
    events_.remove(*known);
  }
}

void StreamOrder::forget_stream(gpu::Stream stream) {
  const StreamState* const known = gpu::is_default_stream(stream)
                                       ? nullptr
                                       : streams_.find(reinterpret_cast<std::uintptr_t>(stream));
  if (known == nullptr) {
    return;
  }
  if (ComputeStream* const gpu = as_compute(*known)) {
    make_legacy_compute(*gpu);
    // Whoever has chosen it for an event is one driver call from being done.
    while (gpu->markers.fetch_add(0) != 0) {
      sched_yield();
    }
  }
  streams_.remove(*known);
}

// Another thread, such as one that writes checkpoints, waits while the compute stream is fed.
bool StreamOrder::begin_host_wait(Joins& joins) {
  ComputeStream* const gpu = current_gpu();
  if (gpu != nullptr && (!gpu->is_proven || (streams_used_here_ & gpu->bit) != 0)) {
    joins.gpu = gpu;
  }
  return joins.gpu != nullptr;
}

void StreamOrder::join_on_host(SideLaunch launch, Joins& joins) {
  const StreamState& side = streams_.at(launch.stream);
  if (is_unjoined(launch) && side.gpu == joins.gpu) {
    joins.is_worth_marking =
        joins.is_worth_marking || (side.feeders & streams_used_here_ & joins.gpu->bit) != 0;
    join(launch, JoinedBy::host, joins);
    joins.gpu->is_proven.ensure(false);
  }
}

void StreamOrder::join_on_host(const Precedents& awaited, Joins& joins) {
  for (const SideLaunch launch : awaited.launches) {
    join_on_host(launch, joins);
  }
}

void StreamOrder::wait_on_host_for_stream(gpu::Stream stream, Joins& joins) {
  const StreamState* const awaited = begin_host_wait(joins) ? state_of(stream) : nullptr;
  if (awaited != nullptr) {
    has_seen_waits_.ensure(has_seen_waits_ || awaited->gpu != nullptr);
    join_on_host(awaited->precedents, joins);
  }
}

void StreamOrder::wait_on_host_for_event(const void* event, Joins& joins) {
  if (const EventState* const awaited = begin_host_wait(joins)
                                            ? events_.find(reinterpret_cast<std::uintptr_t>(event))
                                            : nullptr) {
    join_on_host(awaited->precedents, joins);
  }
}

void StreamOrder::wait_on_host_for_device(Joins& joins) {
  if (!begin_host_wait(joins)) {
    return;
  }
  ComputeStream& gpu = *joins.gpu;
  has_seen_waits_.ensure(true);
  if (!gpu.has_unjoined || !may_be_current(gpu)) {
    return;
  }
  gpu.has_unjoined = false;
  for (std::size_t word = 0; word < gpu.launchers.size(); ++word) {
    for (std::uint64_t bits = gpu.launchers[word].load(std::memory_order_relaxed); bits != 0;
         bits &= bits - 1) {
      join_on_host(streams_.at((64 * word) + std::countr_zero(bits)).latest, joins);
    }
  }
}

bool StreamOrder::becomes_compute(ComputeStream& gpu, StreamState& stream) {
  const bool is_left_alone = stream.was_left_to_host || stream.unjoined >= kLongestUnjoined;
  const bool runs_on_fork = (stream.feeders & gpu.bit) != 0 && is_unjoined(stream.latest) &&
                            stream.launches_since_wait < kLongestUnjoined;
  if (!gpu.is_proven && is_left_alone && stream.awaited == 0 && !runs_on_fork) {
    make_compute(gpu, stream, true);
    return true;
  }
  if (stream.unjoined > 0 && stream.unjoined % kLongestUnjoined == 0) {
    gpu.is_proven = false;
  }
  return false;
}

LaunchOrder StreamOrder::launch_elsewhere(ComputeStream& gpu, const LaunchEntry& launch) {
  StreamState* const stream = state_of(launch.stream, &gpu);
  if (stream == nullptr) {
    return {.placing = Placing::behind};
  }
  streams_used_here_ |= stream->bit;
  if (stream->gpu != &gpu) {
    unsigned flags = gpu::kStreamNonBlocking;
    if (driver_.stream_flags != nullptr && !gpu::is_default_stream(launch.stream)) {
      driver_.stream_flags(launch.stream, &flags);
    }
    BlockingStreams::note_stream(flags);
    stream->is_blocking =
        launch.stream == gpu::per_thread_stream() || (flags & gpu::kStreamNonBlocking) == 0;
    stream->gpu = &gpu;
  }
  if (becomes_compute(gpu, *stream)) {
    return {};
  }

  Precedents& tail = stream->precedents;
  LaunchOrder order{.placing = stream->feeders != 0 ? Placing::behind : Placing::detached};
  if (stream->awaited != 0) {
    order.placing = Placing::forked;
    stream->feeders = stream->awaited.get();
    stream->launches_since_wait = 0;
    stream->awaited = 0;
    has_seen_waits_.ensure(true);
  }
  // The legacy stream and the blocking ones take turns, as if they were one.
  if (stream->is_blocking && gpu.bit == kLegacyBit &&
      (stream->feeders == 0 || (stream->feeders & kLegacyBit) != 0)) {
    return {};
  }
  const Position position = tail.position;
  if (position > stream->forked_at && position >= gpu.first_position && position <= gpu.position) {
    order.fork = position;
    stream->forked_at = position;
  }
  // From here on, to wait for this launch is to wait for all that it did.
  tail.position = 0;
  std::size_t named = 0;
  for (Shared<SideLaunch>& place : tail.launches) {
    SideLaunch earlier = place;
    const auto distance = launch.id - static_cast<std::int64_t>(earlier.id);
    if (earlier.exists && !earlier.is_implied && earlier.stream != streams_.place_of(*stream) &&
        named < order.after.size() && std::in_range<std::uint32_t>(distance - 1)) {
      order.after[named++] = static_cast<std::uint32_t>(distance);
      stream->feeders = stream->feeders | streams_.at(earlier.stream).feeders;
      earlier.is_implied = true;
      place = earlier;
    }
  }
  add_launch(gpu, *stream, launch);
  return order;
}

void StreamOrder::add_launch(ComputeStream& gpu, StreamState& stream, const LaunchEntry& launch) {
  const SideLaunch previous = stream.latest;
  const std::size_t place = streams_.place_of(stream);
  SideLaunch latest{.stream = place, .to_picked = SideLaunch::kNonePicked, .exists = true};
  latest.id = launch.id;
  if (launch.is_picked) {
    latest.to_picked = 0;
  } else if (previous.exists) {
    latest.to_picked = std::min<std::uint64_t>(previous.to_picked + (latest.id - previous.id),
                                               SideLaunch::kNonePicked);
  }
  if (!previous.exists) {
    gpu.launchers[place / 64].fetch_or(std::uint64_t{1} << (place % 64));
  }
  merge(latest, stream.precedents);
  stream.latest = latest;
  stream.unjoined = stream.unjoined + 1;
  stream.launches_since_wait = stream.launches_since_wait + 1;
  gpu.has_unjoined.ensure(true);
}

}  // namespace nccltap
