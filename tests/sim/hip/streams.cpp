// HIP: streams and events.
#include <bit>

#include "core/stream_log.h"
#include "hip/hip_call.h"
#include "runtime/logged_calls.h"

using namespace gpusim;
using namespace gpusim::hip;

namespace {

constexpr unsigned kNoSystemFence = 0x2000'0000;
constexpr std::size_t kMostRecordsKept = 1000;
constexpr unsigned kReleaseFlags = 0xe000'0000;

bool is_tools_thread() {
  return this_caller().uses_driver && !this_caller().job_thread;
}

Status make_hip_stream(Entry entry, void** stream, unsigned flags, int priority) {
  const Locked locked;
  return hip_call(api_of_caller(entry, is_tools_thread()), entry,
                  [&] { store(stream, create_stream(runtime_context(), flags, priority)); });
}

void* make_hip_event(unsigned flags) {
  const unsigned release = flags & kReleaseFlags;
  require(std::popcount(release) <= 1 && (release != kNoSystemFence || is_at_least(5, 6)));
  void* handle = create_event(runtime_context(), flags & ~kReleaseFlags);
  Event& event = *find_event(handle);
  event.fences_system = release != kNoSystemFence;
  event.is_tools = current_call()->api == Api::driver;
  return handle;
}

Entry true_caller(Entry entry, void* event) {
  if (this_caller().rccl_code != nullptr && !is_tools_event(event))
    entry.return_address = this_caller().rccl_code;
  return entry;
}

Status record_hip_event(Entry entry, void* event, void* stream, unsigned flags) {
  const Locked locked;
  entry = true_caller(entry, event);
  const Api api = api_of_caller(entry, is_tools_event(event));
  return hip_call(api, entry, [&] {
    if (stream == reinterpret_cast<void*>(1) && !is_at_least(6, 4))
      violate("legacy_stream_taken_for_pointer", Status::invalid_handle);
    const EventPtr found = find_event(event);
    const StreamPtr on = runtime_stream(stream);
    found->last_stream = on->kind == StreamKind::legacy ? nullptr : on;
    // HIP frees a stream's records only along with other work, or when it is asked about the
    // stream.
    if (api == Api::driver && ++on->records_in_a_row == kMostRecordsKept)
      report_violation("records_never_freed");
    current_call()->system_fences += found->fences_system ? 1 : 0;
    if (api == Api::runtime)
      logged_record(event, stream, flags);
    else
      record_event(found, *on, flags);
  });
}

Status wait_for_hip_event(Entry entry, void* stream, void* event, unsigned flags) {
  const Locked locked;
  entry = true_caller(entry, event);
  return hip_call(api_of_caller(entry, false), entry, [&] {
    if (current_call()->api == Api::nccl)
      wait_for_event(*runtime_stream(stream), find_event(event), flags);
    else
      logged_wait(stream, event, flags);
  });
}

// HIP goes by what the event's last stream is doing now, and not by where the event was recorded.
void look_at_last_stream(const Event& event) {
  const StreamPtr& stream = event.last_stream;
  if (stream && stream->destroyed)
    report_violation("event_of_destroyed_stream");
  if (stream && stream->capture)
    break_capture(*stream->capture, "event_of_capturing_stream", Status::captured_event);
}

}  // namespace

extern "C" {

Status hipStreamCreate(void** stream) {
  return make_hip_stream(GPUSIM_ENTRY, stream, 0, 0);
}

Status hipStreamCreateWithFlags(void** stream, unsigned flags) {
  return make_hip_stream(GPUSIM_ENTRY, stream, flags, 0);
}

Status hipStreamCreateWithPriority(void** stream, unsigned flags, int priority) {
  return make_hip_stream(GPUSIM_ENTRY, stream, flags, priority);
}

Status hipStreamDestroy(void* stream) {
  const Locked locked;
  return hip_call(api_of_caller(GPUSIM_ENTRY, is_tools_thread()), GPUSIM_ENTRY,
                  [&] { destroy_stream(stream); });
}

Status hipStreamGetDevice(void* stream, int* device) {
  return anyones_call(GPUSIM_ENTRY,
                      [&] { store(device, runtime_stream(stream)->context->device->ordinal); });
}

Status hipStreamGetFlags(void* stream, unsigned* flags) {
  return anyones_call(GPUSIM_ENTRY, [&] {
    require(stream != nullptr);
    store(flags, runtime_stream(stream)->kind == StreamKind::non_blocking);
  });
}

Status hipStreamSynchronize(void* stream) {
  return job_call(GPUSIM_ENTRY, [&] { logged_synchronize(stream); });
}

Status hipStreamSynchronize_spt(void* stream) {
  return job_call(GPUSIM_ENTRY, [&] { logged_synchronize(per_thread(stream)); });
}

Status hipStreamWaitEvent(void* stream, void* event, unsigned flags) {
  return wait_for_hip_event(GPUSIM_ENTRY, stream, event, flags);
}

Status hipStreamWaitEvent_spt(void* stream, void* event, unsigned flags) {
  return wait_for_hip_event(GPUSIM_ENTRY, per_thread(stream), event, flags);
}

Status hipEventCreateWithFlags(void** event, unsigned flags) {
  return anyones_call(GPUSIM_ENTRY, [&] { store(event, make_hip_event(flags)); });
}

Status hipEventDestroy(void* event) {
  const Locked locked;
  return hip_call(api_of_caller(GPUSIM_ENTRY, is_tools_event(event)), GPUSIM_ENTRY,
                  [&] { destroy_event(event); });
}

Status hipEventRecord(void* event, void* stream) {
  return record_hip_event(GPUSIM_ENTRY, event, stream, 0);
}

Status hipEventRecord_spt(void* event, void* stream) {
  return record_hip_event(GPUSIM_ENTRY, event, per_thread(stream), 0);
}

Status hipEventRecordWithFlags(void* event, void* stream, unsigned flags) {
  return record_hip_event(GPUSIM_ENTRY, event, stream, flags);
}

Status hipEventQuery(void* handle) {
  return anyones_call(GPUSIM_ENTRY, [&] {
    const EventPtr event = find_event(handle);
    look_at_last_stream(*event);
    return query_event(event);
  });
}

Status hipEventSynchronize(void* handle) {
  const Locked locked;
  return hip_call(api_of_caller(GPUSIM_ENTRY, is_tools_event(handle)), GPUSIM_ENTRY, [&] {
    const LoggedSync logged(std::nullopt, handle);
    const EventPtr event = find_event(handle);
    look_at_last_stream(*event);
    synchronize_event(event);
  });
}

// It knows nothing of streams or captures.
Status hipEventElapsedTime(float* milliseconds, void* start, void* end) {
  return anyones_call(GPUSIM_ENTRY, [&] {
    mark_blocking();
    require(milliseconds != nullptr);
    const EventPtr first = find_event(start);
    const EventPtr last = find_event(end);
    block_while(start == end ? settings().block_query : settings().block_elapsed, *first);
    return time_between(milliseconds, *first, *last);
  });
}

}  // extern "C"
