#include "core/event.h"

#include "core/faults.h"
#include "core/handles.h"
#include "core/immortal.h"
#include "core/lock.h"

namespace gpusim {
namespace {

constexpr unsigned kDisableTiming = 2;
constexpr unsigned kAllFlags = 7;
constexpr unsigned kExternal = 1;

HandleTable<Event>& events() {
  return immortal<HandleTable<Event>>();
}

void stamp(Event& event, Stream& stream) {
  const QueueUse use = event.timed || is_amd() ? QueueUse::holds : QueueUse::passes;
  event.mark = enqueue(stream, {.work = nullptr, .after = {}, .queue_use = use});
  event.marker.reset();
}

void record(Event& event, Stream& stream) {
  if (is_capturing(stream))
    event.marker = add_marker(stream);
  else
    stamp(event, stream);
}

void check_external_is_allowed(Stream& stream) {
  if (!is_capturing(stream))
    violate("external_flag_outside_capture", Status::illegal_state);
}

// The rules for every call that reads an event from the host.
void check_readable(const Event& event) {
  if (event.marker)
    break_capture(*event.marker->capture, "captured_event", Status::captured_event);
  check_unsafe_call();
}

}  // namespace

void block_while(const Fault& fault, const Event& event) {
  const Device& device = *event.context->device;
  if (!afflicts_caller(fault, device))
    return;
  log_fault(fault, device);
  wait_until([&] { return !afflicts_caller(fault, device); });
}

void* create_event(const ContextPtr& context, unsigned flags) {
  check_usable(*context);
  require(flags <= kAllFlags);
  const Fault& fault = settings().fail_event_create;
  if (afflicts_caller(fault, *context->device))
    fail(static_cast<Status>(fault.code.value_or(static_cast<int>(Status::out_of_memory))));
  auto event = std::make_shared<Event>();
  event->context = context;
  event->timed = (flags & kDisableTiming) == 0;
  return events().add(std::move(event));
}

EventPtr find_event(void* handle) {
  EventPtr event = events().find(handle);
  if (!event)
    violate("invalid_event", Status::invalid_handle);
  check_usable(*event->context);
  return event;
}

bool is_tools_event(void* handle) {
  const EventPtr event = events().find(handle);
  return event && event->is_tools;
}

void destroy_event(void* handle) {
  mark_blocking();
  find_event(handle);
  events().remove(handle);
}

void destroy_events_of(const Context& context) {
  events().remove_if([&](const Event& event) { return event.context.get() == &context; });
}

MarkPtr record_event(const EventPtr& event, Stream& stream, unsigned flags) {
  require(flags <= kExternal);
  if (event->context != stream.context)
    violate("event_of_another_context", Status::invalid_handle);
  if (flags == kExternal) {
    check_external_is_allowed(stream);
    event->marker.reset();
    add_node(stream, NodeKind::event, [event](Stream& lane, Replay&) { stamp(*event, lane); });
  } else {
    record(*event, stream);
  }
  this_caller().current_call->timed_records += event->timed ? 1 : 0;
  MarkPtr mark = stream.capture ? nullptr : event->mark;

  const Time cost = settings().record_cost + (event->timed ? settings().timed_record_cost : 0);
  if (cost > 0) {
    const Unlocked unlocked;
    spin_for(cost);
  }
  return mark;
}

void wait_for_event(Stream& stream, const EventPtr& event, unsigned flags) {
  require(flags <= kExternal);
  const auto wait = [event](Stream& lane, Replay&) {
    enqueue(lane, {.work = nullptr, .after = {event->mark}});
  };
  if (flags == kExternal) {
    check_external_is_allowed(stream);
    add_node(stream, NodeKind::event, wait);
  } else if (event->marker) {
    wait_for_marker(stream, *event->marker);
  } else if (event->mark) {
    if (is_capturing(stream))
      break_capture(*stream.capture, "capture_isolation", Status::capture_isolation);
    submit(stream, NodeKind::ordering, wait);
  }
}

void order_streams(Stream& waiter, Stream& awaited) {
  const auto event = std::make_shared<Event>();
  record(*event, awaited);
  wait_for_event(waiter, event, 0);
}

Status query_event(const EventPtr& event) {
  block_while(settings().block_query, *event);
  check_readable(*event);
  return has_passed(event->mark) ? Status::success : Status::not_ready;
}

void synchronize_event(const EventPtr& event) {
  mark_blocking();
  check_readable(*event);
  wait_for(event->mark, [&] { check_usable(*event->context); });
}

Status elapsed_time(float* milliseconds, const EventPtr& start, const EventPtr& end) {
  mark_blocking();
  require(milliseconds != nullptr);
  block_while(settings().block_elapsed, *start);
  check_readable(*start);
  check_readable(*end);
  return time_between(milliseconds, *start, *end);
}

Status time_between(float* milliseconds, const Event& start, const Event& end) {
  if (start.context != end.context)
    violate("event_of_another_context", Status::invalid_handle);
  if (!start.timed || !end.timed)
    violate("elapsed_time_of_untimed_event", Status::invalid_handle);
  if (!start.mark || !end.mark)
    violate("elapsed_time_of_unrecorded_event", Status::invalid_handle);
  if (!has_passed(start.mark) || !has_passed(end.mark))
    return Status::not_ready;
  const auto nanoseconds = static_cast<double>(gpu_time(end.mark->at) - gpu_time(start.mark->at));
  *milliseconds = static_cast<float>(nanoseconds * settings().elapsed_factor / kMillisecond);
  return Status::success;
}

}  // namespace gpusim
