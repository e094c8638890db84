// CUDA's events.
#pragma once

#include <memory>
#include <optional>

#include "core/capture.h"
#include "core/settings.h"
#include "core/stream.h"

namespace gpusim {

struct Event {
  ContextPtr context;
  bool timed = false;
  MarkPtr mark;  // Null until it is first recorded.
  std::optional<Marker> marker;

  // HIP's.
  bool fences_system = false;
  bool is_tools = false;
  StreamPtr last_stream;  // Null for the legacy one.
};

using EventPtr = std::shared_ptr<Event>;

void* create_event(const ContextPtr& context, unsigned flags);
EventPtr find_event(void* handle);
// False for a handle that is none.
bool is_tools_event(void* handle);
void destroy_event(void* handle);
void destroy_events_of(const Context& context);

// Returns the point in the stream, or null in a capture.
MarkPtr record_event(const EventPtr& event, Stream& stream, unsigned flags);
void wait_for_event(Stream& stream, const EventPtr& event, unsigned flags);
// Makes `waiter` wait for what is in `awaited` now, as an untimed event would.
void order_streams(Stream& waiter, Stream& awaited);

// Stands still for as long as that fault lasts.
void block_while(const Fault& fault, const Event& event);
Status query_event(const EventPtr& event);
void synchronize_event(const EventPtr& event);
Status elapsed_time(float* milliseconds, const EventPtr& start, const EventPtr& end);
// The same without the rules for captures.
Status time_between(float* milliseconds, const Event& start, const Event& end);

}  // namespace gpusim
