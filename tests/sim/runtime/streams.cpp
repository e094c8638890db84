// The runtime API: streams, events, capture and graphs.
#include "core/capture.h"
#include "core/event.h"
#include "core/kernels.h"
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
  return runtime_call(GPUSIM_ENTRY, [&] {
    const StreamPtr found = runtime_stream(stream);
    synchronize_stream(found);
    prepare_next_launch(found);
  });
}

Status cudaStreamWaitEvent(void* stream, void* event, unsigned flags) {
  return runtime_call(GPUSIM_ENTRY,
                      [&] { wait_for_event(*runtime_stream(stream), find_event(event), flags); });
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
  return runtime_call(GPUSIM_ENTRY,
                      [&] { record_event(find_event(event), *runtime_stream(stream), 0); });
}

Status cudaEventRecordWithFlags(void* event, void* stream, unsigned flags) {
  return runtime_call(GPUSIM_ENTRY,
                      [&] { record_event(find_event(event), *runtime_stream(stream), flags); });
}

Status cudaEventQuery(void* event) {
  return runtime_call(GPUSIM_ENTRY, [&] { return query_event(find_event(event)); });
}

Status cudaEventSynchronize(void* event) {
  return runtime_call(GPUSIM_ENTRY, [&] { synchronize_event(find_event(event)); });
}

Status cudaEventElapsedTime(float* milliseconds, void* start, void* end) {
  return runtime_call(
      GPUSIM_ENTRY, [&] { return elapsed_time(milliseconds, find_event(start), find_event(end)); });
}

Status cudaThreadExchangeStreamCaptureMode(int* mode) {
  return runtime_call(GPUSIM_ENTRY, [&] {
    require(mode != nullptr);
    store(mode, exchange_capture_mode(*mode));
  });
}

Status cudaStreamIsCapturing(void* stream, int* status) {
  return runtime_call(GPUSIM_ENTRY,
                      [&] { store(status, capture_status(*runtime_stream(stream))); });
}

Status cudaStreamBeginCapture(void* stream, int mode) {
  return runtime_call(GPUSIM_ENTRY, [&] { begin_capture(runtime_stream(stream), mode); });
}

Status cudaStreamEndCapture(void* stream, void** graph) {
  return runtime_call(GPUSIM_ENTRY, [&] {
    store(graph, static_cast<void*>(nullptr));
    store(graph, end_capture(*runtime_stream(stream)));
  });
}

Status cudaGraphGetNodes(void* graph, void** nodes, std::size_t* count) {
  return runtime_call(GPUSIM_ENTRY, [&] {
    require(nodes == nullptr, Status::not_supported);
    store(count, count_nodes(graph));
  });
}

Status cudaGraphInstantiate(void** executable, void* graph, std::uint64_t /*flags*/) {
  return runtime_call(GPUSIM_ENTRY, [&] { store(executable, instantiate_graph(graph)); });
}

Status cudaGraphInstantiateWithFlags(void** executable, void* graph, std::uint64_t /*flags*/) {
  return runtime_call(GPUSIM_ENTRY, [&] { store(executable, instantiate_graph(graph)); });
}

Status cudaGraphLaunch(void* executable, void* stream) {
  return runtime_call(GPUSIM_ENTRY, [&] { launch_graph(executable, *working_stream(stream)); });
}

Status cudaGraphExecDestroy(void* executable) {
  return runtime_call(GPUSIM_ENTRY, [&] { destroy_executable(executable); });
}

Status cudaGraphDestroy(void* graph) {
  return runtime_call(GPUSIM_ENTRY, [&] { destroy_graph(graph); });
}

Status cudaUserObjectCreate(void** object, void* argument, void (*destroy)(void*),
                            unsigned references, unsigned /*flags*/) {
  return runtime_call(GPUSIM_ENTRY, [&] {
    store(object, create_user_object([destroy, argument] { destroy(argument); }, references));
  });
}

Status cudaUserObjectRelease(void* object, unsigned references) {
  return runtime_call(GPUSIM_ENTRY, [&] { release_user_object(object, references); });
}

Status cudaGraphRetainUserObject(void* graph, void* object, unsigned references, unsigned moves) {
  return runtime_call(GPUSIM_ENTRY, [&] {
    retain_in_graph(graph, object);
    if (moves != 0)
      release_user_object(object, references);
  });
}

}  // extern "C"
