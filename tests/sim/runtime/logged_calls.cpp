#include "runtime/logged_calls.h"

#include <algorithm>

#include "core/capture.h"
#include "core/event.h"
#include "core/executable.h"
#include "core/log.h"
#include "core/stream_log.h"
#include "runtime/runtime_call.h"

namespace gpusim {

void logged_record(void* event, void* handle, unsigned flags) {
  const Time called = logging() ? now() : kNever;
  const StreamPtr stream = runtime_stream(handle);
  const MarkPtr reached = record_event(find_event(event), *stream, flags);
  if (called == kNever || !reached)
    return;
  log_stream_call({.type = StreamCall::Type::record,
                   .stream = handle,
                   .event = event,
                   .device = stream->context->device->ordinal,
                   .called = called,
                   .moments = {Moment{reached}}});
}

void logged_wait(void* handle, void* event, unsigned flags) {
  const Time called = logging() ? now() : kNever;
  const StreamPtr stream = runtime_stream(handle);
  const Timeline& timeline = *stream->timeline;
  const MarkPtr earlier_work = called == kNever ? nullptr : timeline.tail();
  wait_for_event(*stream, find_event(event), flags);
  if (called == kNever || stream->capture)
    return;
  // A wait for an event that was never recorded puts nothing on the stream.
  const Time made = std::max(called, timeline.last_pushed());
  log_stream_call({.type = StreamCall::Type::wait,
                   .stream = handle,
                   .event = event,
                   .device = stream->context->device->ordinal,
                   .called = called,
                   .moments = {Moment{earlier_work, made}, Moment{timeline.tail(), made}}});
}

void logged_synchronize(void* handle) {
  const LoggedSync logged(handle, std::nullopt);
  const StreamPtr stream = runtime_stream(handle);
  synchronize_stream(stream);
  prepare_next_launch(stream);
}

void finish_capture(void* stream, void** graph) {
  store(graph, static_cast<void*>(nullptr));
  store(graph, end_capture(*runtime_stream(stream)));
}

void logged_launch(void* executable, void* handle) {
  const Time called = logging() ? now() : kNever;
  const StreamPtr stream = working_stream(handle);
  const GraphLaunch launch = launch_graph(executable, *stream);
  if (called == kNever)
    return;
  log_stream_call({.type = StreamCall::Type::graph_launch,
                   .stream = handle,
                   .device = stream->context->device->ordinal,
                   .called = called,
                   .moments = {Moment{launch.head}, Moment{launch.end}}});
}

}  // namespace gpusim
