// The runtime API: streams and events.
#include "core/event.h"
#include "core/kernels.h"
#include "core/stream_log.h"
#include "runtime/logged_calls.h"
#include "runtime/runtime_call.h"

using namespace gpusim;

extern "C" {

Status cudaStreamCreate(void** stream) {
  return runtime_call(GPUSIM_ENTRY, [&] { store(stream, create_stream(runtime_context(), 0, 0)); });
}

Status cudaStreamCreateWithFlags(void** stream, unsigned flags) {
  return runtime_call(GPUSIM_ENTRY,
                      [&] { store(stream, create_stream(runtime_context(), flags, 0)); });
}

Status cudaStreamCreateWithPriority(void** stream, unsigned flags, int priority) {
  return runtime_call(GPUSIM_ENTRY,
                      [&] { store(stream, create_stream(runtime_context(), flags, priority)); });
}

Status cudaStreamDestroy(void* stream) {
  return runtime_call(GPUSIM_ENTRY, [&] { destroy_stream(stream); });
}

Status cudaStreamGetPriority(void* stream, int* priority) {
  return runtime_call(GPUSIM_ENTRY, [&] { store(priority, runtime_stream(stream)->priority); });
}

Status cudaStreamQuery(void* stream) {
  return runtime_call(GPUSIM_ENTRY, [&] { return query_stream(runtime_stream(stream)); });
}

Status cudaStreamSynchronize(void* stream) {
  return runtime_call(GPUSIM_ENTRY, [&] { logged_synchronize(stream); });
}

Status cudaStreamSynchronize_ptsz(void* stream) {
  return runtime_call(GPUSIM_ENTRY, [&] { logged_synchronize(per_thread(stream)); });
}

Status cudaStreamWaitEvent(void* stream, void* event, unsigned flags) {
  return runtime_call(GPUSIM_ENTRY, [&] { logged_wait(stream, event, flags); });
}

Status cudaStreamWaitEvent_ptsz(void* stream, void* event, unsigned flags) {
  return runtime_call(GPUSIM_ENTRY, [&] { logged_wait(per_thread(stream), event, flags); });
}

Status cudaLaunchHostFunc(void* stream, void (*function)(void*), void* argument) {
  return runtime_call(GPUSIM_ENTRY, [&] {
    launch_host_function(*runtime_stream(stream), [function, argument] { function(argument); });
  });
}

Status cudaStreamAddCallback(void* stream, void (*callback)(void*, Status, void*), void* argument,
                             unsigned /*flags*/) {
  return runtime_call(GPUSIM_ENTRY, [&] {
    launch_host_function(*runtime_stream(stream),
                         [=] { callback(stream, Status::success, argument); });
  });
}

Status cudaEventCreate(void** event) {
  return runtime_call(GPUSIM_ENTRY, [&] { store(event, create_event(runtime_context(), 0)); });
}

Status cudaEventCreateWithFlags(void** event, unsigned flags) {
  return runtime_call(GPUSIM_ENTRY, [&] { store(event, create_event(runtime_context(), flags)); });
}

Status cudaEventDestroy(void* event) {
  return runtime_call(GPUSIM_ENTRY, [&] { destroy_event(event); });
}

Status cudaEventRecord(void* event, void* stream) {
  return runtime_call(GPUSIM_ENTRY, [&] { logged_record(event, stream, 0); });
}

Status cudaEventRecord_ptsz(void* event, void* stream) {
  return runtime_call(GPUSIM_ENTRY, [&] { logged_record(event, per_thread(stream), 0); });
}

Status cudaEventRecordWithFlags(void* event, void* stream, unsigned flags) {
  return runtime_call(GPUSIM_ENTRY, [&] { logged_record(event, stream, flags); });
}

Status cudaEventRecordWithFlags_ptsz(void* event, void* stream, unsigned flags) {
  return runtime_call(GPUSIM_ENTRY, [&] { logged_record(event, per_thread(stream), flags); });
}

Status cudaEventQuery(void* event) {
  return runtime_call(GPUSIM_ENTRY, [&] { return query_event(find_event(event)); });
}

Status cudaEventSynchronize(void* event) {
  return runtime_call(GPUSIM_ENTRY, [&] {
    const LoggedSync logged(std::nullopt, event);
    synchronize_event(find_event(event));
  });
}

Status cudaEventElapsedTime(float* milliseconds, void* start, void* end) {
  return runtime_call(
      GPUSIM_ENTRY, [&] { return elapsed_time(milliseconds, find_event(start), find_event(end)); });
}

}  // extern "C"
