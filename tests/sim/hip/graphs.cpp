// HIP: capture and graphs.
#include <array>

#include "core/executable.h"
#include "core/graph.h"
#include "hip/hip_call.h"
#include "runtime/logged_calls.h"

using namespace gpusim;
using namespace gpusim::hip;

namespace {

// The start of hipGraphNodeParams, as it is for a child graph.
struct ChildNodeParams {
  static constexpr int kType = 4;
  int type;
  std::array<int, 3> reserved;
  void* child;
};

}  // namespace

extern "C" {

Status hipThreadExchangeStreamCaptureMode(int* mode) {
  return anyones_call(GPUSIM_ENTRY, [&] {
    require(mode != nullptr);
    store(mode, exchange_capture_mode(*mode));
  });
}

Status hipStreamIsCapturing(void* stream, int* status) {
  return anyones_call(GPUSIM_ENTRY,
                      [&] { store(status, capture_status(*runtime_stream(stream))); });
}

Status hipStreamGetCaptureInfo_v2(void* stream, int* status, std::uint64_t* id, void** graph,
                                  void** /*dependencies*/, std::size_t* dependency_count) {
  return anyones_call(GPUSIM_ENTRY, [&] {
    const CaptureInfo info = capture_info(*runtime_stream(stream));
    store(status, info.status);
    if (info.status == CaptureStatus::active)
      info.store_in(status, id, graph, dependency_count);
  });
}

Status hipStreamBeginCapture(void* stream, int mode) {
  return job_call(GPUSIM_ENTRY, [&] { begin_capture(runtime_stream(stream), mode); });
}

Status hipStreamBeginCapture_spt(void* stream, int mode) {
  return job_call(GPUSIM_ENTRY, [&] { begin_capture(runtime_stream(per_thread(stream)), mode); });
}

Status hipStreamBeginCaptureToGraph(void* stream, void* graph, void* const* dependencies,
                                    const void* edges, std::size_t count, int mode) {
  return job_call(GPUSIM_ENTRY, [&] {
    require(edges == nullptr, Status::not_supported);
    begin_capture_to_graph(runtime_stream(stream), mode, graph, dependencies, count);
  });
}

Status hipStreamEndCapture(void* stream, void** graph) {
  return job_call(GPUSIM_ENTRY, [&] { finish_capture(stream, graph); });
}

Status hipStreamEndCapture_spt(void* stream, void** graph) {
  return job_call(GPUSIM_ENTRY, [&] { finish_capture(per_thread(stream), graph); });
}

Status hipGraphCreate(void** graph, unsigned flags) {
  return job_call(GPUSIM_ENTRY, [&] {
    require(flags == 0);
    store(graph, create_graph());
  });
}

Status hipGraphClone(void** clone, void* original) {
  return job_call(GPUSIM_ENTRY, [&] { store(clone, clone_graph(original)); });
}

Status hipGraphAddChildGraphNode(void** node, void* graph, void* const* dependencies,
                                 std::size_t count, void* child) {
  return job_call(GPUSIM_ENTRY, [&] {
    require(node != nullptr);
    store(node, add_child_graph(graph, dependencies, count, child));
  });
}

Status hipGraphAddNode(void** node, void* graph, void* const* dependencies, std::size_t count,
                       void* untyped) {
  return job_call(GPUSIM_ENTRY, [&] {
    require(node != nullptr && untyped != nullptr);
    const auto& params = *static_cast<const ChildNodeParams*>(untyped);
    require(params.type == ChildNodeParams::kType, Status::not_supported);
    store(node, add_child_graph(graph, dependencies, count, params.child));
  });
}

Status hipGraphInstantiate(void** executable, void* graph, void** /*error_node*/, char* /*log*/,
                           std::size_t /*log_size*/) {
  return job_call(GPUSIM_ENTRY, [&] { store(executable, instantiate_graph(graph)); });
}

Status hipGraphInstantiateWithFlags(void** executable, void* graph, std::uint64_t /*flags*/) {
  return job_call(GPUSIM_ENTRY, [&] { store(executable, instantiate_graph(graph)); });
}

Status hipGraphInstantiateWithParams(void** executable, void* graph, void* params) {
  return job_call(GPUSIM_ENTRY, [&] {
    require(params != nullptr);
    store(executable, instantiate_graph(graph));
  });
}

Status hipGraphExecUpdate(void* executable, void* graph, void** error_node, UpdateResult* result) {
  return job_call(GPUSIM_ENTRY, [&] {
    require(error_node != nullptr && result != nullptr);
    *error_node = nullptr;
    *result = update_executable(executable, graph);
    require(*result == UpdateResult::success, Status::graph_update_failure);
  });
}

Status hipGraphExecChildGraphNodeSetParams(void* executable, void* node, void* child) {
  return job_call(GPUSIM_ENTRY, [&] { set_child_graph(executable, node, child); });
}

Status hipGraphLaunch(void* executable, void* stream) {
  return job_call(GPUSIM_ENTRY, [&] { logged_launch(executable, stream); });
}

Status hipGraphLaunch_spt(void* executable, void* stream) {
  return job_call(GPUSIM_ENTRY, [&] { logged_launch(executable, per_thread(stream)); });
}

Status hipGraphExecDestroy(void* executable) {
  return job_call(GPUSIM_ENTRY, [&] { destroy_executable(executable); });
}

Status hipGraphDestroy(void* graph) {
  return job_call(GPUSIM_ENTRY, [&] { destroy_graph(graph); });
}

}  // extern "C"
