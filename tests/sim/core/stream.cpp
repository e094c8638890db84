#include "core/stream.h"

#include <algorithm>

#include "core/callers.h"
#include "core/capture.h"
#include "core/handles.h"
#include "core/immortal.h"
#include "core/lock.h"

namespace gpusim {
namespace {

constexpr std::uintptr_t kPerThreadHandle = 2;
constexpr unsigned kNonBlockingFlag = 1;

HandleTable<Stream>& streams() {
  return immortal<HandleTable<Stream>>();
}

std::shared_ptr<HardwareQueue> next_hardware_queue(Context& context, int priority) {
  const std::size_t count = settings().hardware_queues;
  if (count == 0)
    return nullptr;
  Context::QueuePool& pool = context.queue_pools[is_amd() ? priority : 0];
  while (pool.queues.size() < count)
    pool.queues.push_back(std::make_shared<HardwareQueue>());
  return pool.queues[pool.streams_created++ % count];
}

StreamPtr default_stream(void* handle, const ContextPtr& context) {
  const bool is_own = reinterpret_cast<std::uintptr_t>(handle) == kPerThreadHandle;
  StreamPtr& stream =
      is_own ? context->per_thread_streams[this_caller().thread] : context->legacy_stream;
  if (!stream)
    stream = make_stream(context, is_own ? StreamKind::blocking : StreamKind::legacy);
  return stream;
}

// The legacy stream and the blocking streams wait for each other.
void add_implicit_waits(const Stream& stream, std::vector<MarkPtr>& waits) {
  if (stream.kind == StreamKind::non_blocking)
    return;
  const StreamKind other_kind =
      stream.kind == StreamKind::legacy ? StreamKind::blocking : StreamKind::legacy;
  for (const StreamPtr& other : stream.context->recently_used) {
    if (other->kind == other_kind)
      waits.push_back(other->timeline->tail());
  }
}

void note_use(Stream& stream) {
  if (stream.recently_used)
    return;
  const Time moment = now();
  std::erase_if(stream.context->recently_used, [&](const StreamPtr& other) {
    other->recently_used = other->timeline->tail()->at > moment;
    return !other->recently_used;
  });
  stream.recently_used = true;
  stream.context->recently_used.push_back(stream.shared_from_this());
}

std::vector<MarkPtr> outstanding_work(Stream& stream) {
  check_not_capturing(stream);
  check_unsafe_call();
  stream.records_in_a_row = 0;
  std::vector<MarkPtr> marks{stream.timeline->tail()};
  if (stream.kind == StreamKind::legacy)
    add_implicit_waits(stream, marks);
  return marks;
}

}  // namespace

StreamPtr make_stream(const ContextPtr& context, StreamKind kind, int priority) {
  static std::uint64_t last_id = 0;
  auto stream = std::make_shared<Stream>();
  stream->context = context;
  stream->kind = kind;
  stream->id = ++last_id;
  stream->timeline = std::make_shared<Timeline>(next_hardware_queue(*context, priority));
  stream->priority = priority;
  return stream;
}

void* create_stream(const ContextPtr& context, unsigned flags, int priority) {
  check_usable(*context);
  require(flags <= kNonBlockingFlag);
  const StreamKind kind = flags == 0 ? StreamKind::blocking : StreamKind::non_blocking;
  priority = is_amd() ? std::clamp(priority, -1, 1) : std::clamp(priority, kGreatestPriority, 0);
  return streams().add(make_stream(context, kind, priority));
}

void destroy_stream(void* handle) {
  const StreamPtr stream = streams().find(handle);
  if (!stream)
    violate("invalid_stream", Status::invalid_handle);
  stream->destroyed = true;
  streams().remove(handle);
}

void destroy_streams_of(Context& context) {
  streams().remove_if([&](const Stream& stream) { return stream.context.get() == &context; });
  for (const StreamPtr& stream : context.recently_used)
    stream->timeline->abandon();
  context.recently_used.clear();
  context.per_thread_streams.clear();
  context.legacy_stream.reset();
}

bool is_default_stream(void* handle) {
  return reinterpret_cast<std::uintptr_t>(handle) <= kPerThreadHandle;
}

void* per_thread(void* handle) {
  return handle ? handle : reinterpret_cast<void*>(kPerThreadHandle);
}

StreamPtr find_stream(void* handle, const std::function<ContextPtr()>& defaults) {
  if (is_default_stream(handle)) {
    const ContextPtr context = defaults();
    check_usable(*context);
    return default_stream(handle, context);
  }
  StreamPtr stream = streams().find(handle);
  if (!stream)
    violate("invalid_stream", Status::invalid_handle);
  check_usable(*stream->context);
  return stream;
}

MarkPtr enqueue(Stream& stream, Command command) {
  add_implicit_waits(stream, command.after);
  note_use(stream);
  stream.records_in_a_row = command.work ? 0 : stream.records_in_a_row;
  return stream.timeline->push(std::move(command));
}

void submit(Stream& stream, NodeKind kind, Action action) {
  if (is_capturing(stream)) {
    add_node(stream, kind, std::move(action));
  } else {
    Replay none;
    action(stream, none);
  }
}

void wait_for_room(const StreamPtr& stream) {
  if (stream->timeline->depth() < settings().queue_depth)
    return;
  wait_until([&] {
    check_usable(*stream->context);
    return stream->timeline->depth() <= settings().queue_depth / 2;
  });
}

Status query_stream(const StreamPtr& stream) {
  const bool idle = std::ranges::all_of(outstanding_work(*stream), has_passed);
  return idle ? Status::success : Status::not_ready;
}

void synchronize_stream(const StreamPtr& stream) {
  mark_blocking();
  for (const MarkPtr& mark : outstanding_work(*stream))
    wait_for(mark, [&] { check_usable(*stream->context); });
}

}  // namespace gpusim
