// CUDA's streams: their handles, the legacy stream's implicit ordering, and work put on them.
#pragma once

#include <functional>
#include <memory>

#include "core/context.h"
#include "core/error.h"
#include "core/timeline.h"

namespace gpusim {

struct Capture;

constexpr int kGreatestPriority = -5;

enum class StreamKind { legacy, blocking, non_blocking };

struct Stream : std::enable_shared_from_this<Stream> {
  ContextPtr context;
  StreamKind kind = StreamKind::blocking;
  int priority = 0;
  std::uint64_t id = 0;
  std::shared_ptr<Timeline> timeline;
  bool recently_used = false;
  bool destroyed = false;
  std::size_t records_in_a_row = 0;

  std::shared_ptr<Capture> capture;
  std::size_t lane = 0;  // Its number within that capture.
};

StreamPtr make_stream(const ContextPtr& context, StreamKind kind, int priority = 0);
void* create_stream(const ContextPtr& context, unsigned flags, int priority);
void destroy_stream(void* handle);
void destroy_streams_of(Context& context);

// Handles 0 and 1 are the legacy stream, and 2 is the calling thread's own.
bool is_default_stream(void* handle);
// What a handle means to a function whose name ends in _ptsz, where 0 is the thread's own too.
void* per_thread(void* handle);
// `defaults` supplies the context for the default streams, and is not called for others.
StreamPtr find_stream(void* handle, const std::function<ContextPtr()>& defaults);

// Puts a command on the timeline, after whatever the legacy stream's rules make it wait for.
MarkPtr enqueue(Stream& stream, Command command);

// One launch of a graph.
struct Replay {
  int number = 0;  // Which run of the current node this is, from 1. Outside a graph it is 0.
  MarkPtr start;
  std::vector<MarkPtr> markers;
};

// Enqueues something. If it was captured, it is called once for each launch of the graph.
using Action = std::function<void(Stream&, Replay&)>;
enum class NodeKind { work, event, host, host_then_work, child, ordering };

// Runs `action` now, or adds it to the stream's capture.
void submit(Stream& stream, NodeKind kind, Action action);

// As a real launch does, waits while the stream's queue is full.
void wait_for_room(const StreamPtr& stream);

Status query_stream(const StreamPtr& stream);
void synchronize_stream(const StreamPtr& stream);

}  // namespace gpusim
