// The runtime API: capture and graphs.
#include "core/capture.h"
#include "core/executable.h"
#include "core/graph.h"
#include "runtime/logged_calls.h"
#include "runtime/runtime_call.h"

using namespace gpusim;

namespace {

// As cudaGraphExecUpdateResultInfo.
struct UpdateInfo {
  UpdateResult result;
  void* error_node;
  void* error_from_node;
};

}  // namespace

extern "C" {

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

Status cudaStreamBeginCapture_ptsz(void* stream, int mode) {
  return runtime_call(GPUSIM_ENTRY,
                      [&] { begin_capture(runtime_stream(per_thread(stream)), mode); });
}

Status cudaStreamBeginCaptureToGraph(void* stream, void* graph, void* const* dependencies,
                                     const void* /*edges*/, std::size_t count, int mode) {
  return runtime_call(GPUSIM_ENTRY, [&] {
    begin_capture_to_graph(runtime_stream(stream), mode, graph, dependencies, count);
  });
}

Status cudaStreamBeginCaptureToGraph_ptsz(void* stream, void* graph, void* const* dependencies,
                                          const void* /*edges*/, std::size_t count, int mode) {
  return runtime_call(GPUSIM_ENTRY, [&] {
    begin_capture_to_graph(runtime_stream(per_thread(stream)), mode, graph, dependencies, count);
  });
}

Status cudaStreamEndCapture(void* stream, void** graph) {
  return runtime_call(GPUSIM_ENTRY, [&] { finish_capture(stream, graph); });
}

Status cudaStreamEndCapture_ptsz(void* stream, void** graph) {
  return runtime_call(GPUSIM_ENTRY, [&] { finish_capture(per_thread(stream), graph); });
}

Status cudaGraphCreate(void** graph, unsigned flags) {
  return runtime_call(GPUSIM_ENTRY, [&] {
    require(flags == 0);
    store(graph, create_graph());
  });
}

Status cudaGraphClone(void** clone, void* original) {
  return runtime_call(GPUSIM_ENTRY, [&] { store(clone, clone_graph(original)); });
}

Status cudaGraphAddChildGraphNode(void** node, void* graph, void* const* dependencies,
                                  std::size_t count, void* child) {
  return runtime_call(GPUSIM_ENTRY, [&] {
    require(node != nullptr);
    store(node, add_child_graph(graph, dependencies, count, child));
  });
}

Status cudaGraphGetNodes(void* graph, void** nodes, std::size_t* count) {
  return runtime_call(GPUSIM_ENTRY, [&] {
    require(nodes == nullptr, Status::not_supported);
    store(count, find_graph(graph)->size());
  });
}

Status cudaGraphInstantiate(void** executable, void* graph, std::uint64_t /*flags*/) {
  return runtime_call(GPUSIM_ENTRY, [&] { store(executable, instantiate_graph(graph)); });
}

Status cudaGraphInstantiateWithFlags(void** executable, void* graph, std::uint64_t /*flags*/) {
  return runtime_call(GPUSIM_ENTRY, [&] { store(executable, instantiate_graph(graph)); });
}

Status cudaGraphInstantiateWithParams(void** executable, void* graph, void* params) {
  return runtime_call(GPUSIM_ENTRY,
                      [&] { store(executable, instantiate_with_params(graph, params)); });
}

Status cudaGraphInstantiateWithParams_ptsz(void** executable, void* graph, void* params) {
  return runtime_call(GPUSIM_ENTRY,
                      [&] { store(executable, instantiate_with_params(graph, params)); });
}

Status cudaGraphExecUpdate(void* executable, void* graph, void* result_info) {
  return runtime_call(GPUSIM_ENTRY, [&] {
    require(result_info != nullptr);
    auto& info = *static_cast<UpdateInfo*>(result_info);
    info = {UpdateResult::error, nullptr, nullptr};
    info.result = update_executable(executable, graph);
    require(info.result == UpdateResult::success, Status::graph_update_failure);
  });
}

Status cudaGraphExecChildGraphNodeSetParams(void* executable, void* node, void* child) {
  return runtime_call(GPUSIM_ENTRY, [&] { set_child_graph(executable, node, child); });
}

Status cudaGraphLaunch(void* executable, void* stream) {
  return runtime_call(GPUSIM_ENTRY, [&] { logged_launch(executable, stream); });
}

Status cudaGraphLaunch_ptsz(void* executable, void* stream) {
  return runtime_call(GPUSIM_ENTRY, [&] { logged_launch(executable, per_thread(stream)); });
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
