// Turns the puppet into a HIP program, as hipify would.
#include "cuda_api.h"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are lists and names.
#define ON_HIP_AS(ours, theirs, parameters, arguments) \
  extern "C" cudaError_t theirs parameters;            \
  extern "C" cudaError_t ours parameters {             \
    return theirs arguments;                           \
  }
#define ON_HIP(name, ...) ON_HIP_AS(cuda##name, hip##name, __VA_ARGS__)
#define ON_HIP_STREAM(name, ...) \
  ON_HIP(name, __VA_ARGS__)      \
  ON_HIP_AS(cuda##name##_ptsz, hip##name##_spt, __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
ON_HIP(SetDevice, (int device), (device))
ON_HIP(GetDevice, (int* device), (device))
ON_HIP(GetLastError, (), ())
ON_HIP(DeviceReset, (), ())
ON_HIP(DeviceSynchronize, (), ())
ON_HIP(Malloc, (void** address, size_t size), (address, size))
ON_HIP(Memcpy, (void* to, const void* from, size_t size, cudaMemcpyKind kind),
       (to, from, size, kind))
ON_HIP(StreamCreateWithFlags, (cudaStream_t * stream, unsigned flags), (stream, flags))
ON_HIP(StreamDestroy, (cudaStream_t stream), (stream))
ON_HIP_STREAM(StreamSynchronize, (cudaStream_t stream), (stream))
ON_HIP_STREAM(StreamWaitEvent, (cudaStream_t stream, cudaEvent_t event, unsigned flags),
              (stream, event, flags))
ON_HIP(EventCreateWithFlags, (cudaEvent_t * event, unsigned flags), (event, flags))
ON_HIP(EventDestroy, (cudaEvent_t event), (event))
ON_HIP(EventQuery, (cudaEvent_t event), (event))
ON_HIP(EventSynchronize, (cudaEvent_t event), (event))
ON_HIP_STREAM(EventRecord, (cudaEvent_t event, cudaStream_t stream), (event, stream))
ON_HIP(EventRecordWithFlags, (cudaEvent_t event, cudaStream_t stream, unsigned flags),
       (event, stream, flags))
ON_HIP_STREAM(StreamBeginCapture, (cudaStream_t stream, cudaStreamCaptureMode mode), (stream, mode))
ON_HIP_STREAM(StreamEndCapture, (cudaStream_t stream, cudaGraph_t* graph), (stream, graph))
ON_HIP(GraphCreate, (cudaGraph_t * graph, unsigned flags), (graph, flags))
ON_HIP(GraphClone, (cudaGraph_t * clone, cudaGraph_t graph), (clone, graph))
ON_HIP(GraphDestroy, (cudaGraph_t graph), (graph))
ON_HIP(GraphAddChildGraphNode,
       (cudaGraphNode_t * node, cudaGraph_t graph, const cudaGraphNode_t* after, size_t count,
        cudaGraph_t child),
       (node, graph, after, count, child))
ON_HIP(GraphInstantiateWithFlags,
       (cudaGraphExec_t * made, cudaGraph_t graph, unsigned long long flags), (made, graph, flags))
ON_HIP(GraphInstantiateWithParams,
       (cudaGraphExec_t * made, cudaGraph_t graph, cudaGraphInstantiateParams* params),
       (made, graph, params))
ON_HIP(GraphExecChildGraphNodeSetParams,
       (cudaGraphExec_t executable, cudaGraphNode_t node, cudaGraph_t child),
       (executable, node, child))
ON_HIP(GraphExecDestroy, (cudaGraphExec_t executable), (executable))
ON_HIP_STREAM(GraphLaunch, (cudaGraphExec_t executable, cudaStream_t stream), (executable, stream))

// HIP has these with other parameters, or has no per-thread form.
extern "C" {

decltype(cudaStreamBeginCaptureToGraph) hipStreamBeginCaptureToGraph;
cudaError_t hipGraphInstantiate(cudaGraphExec_t*, cudaGraph_t, cudaGraphNode_t*, char*, size_t);
cudaError_t hipGraphExecUpdate(cudaGraphExec_t, cudaGraph_t, cudaGraphNode_t*,
                               cudaGraphExecUpdateResult*);
cudaError_t hipGraphAddNode(cudaGraphNode_t*, cudaGraph_t, const cudaGraphNode_t*, size_t, void*);

#if CUDART_VERSION < 12030
using EdgeData = void;
#else
using EdgeData = cudaGraphEdgeData;
#endif

cudaError_t cudaStreamBeginCaptureToGraph(cudaStream_t stream, cudaGraph_t graph,
                                          const cudaGraphNode_t* after, const EdgeData* edges,
                                          size_t count, cudaStreamCaptureMode mode) {
  return hipStreamBeginCaptureToGraph(stream, graph, after, edges, count, mode);
}

cudaError_t cudaStreamBeginCaptureToGraph_ptsz(cudaStream_t stream, cudaGraph_t graph,
                                               const cudaGraphNode_t* after, const EdgeData* edges,
                                               size_t count, cudaStreamCaptureMode mode) {
  return hipStreamBeginCaptureToGraph(stream != nullptr ? stream : cudaStreamPerThread, graph,
                                      after, edges, count, mode);
}

cudaError_t cudaEventRecordWithFlags_ptsz(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return hipEventRecordWithFlags(event, stream != nullptr ? stream : cudaStreamPerThread, flags);
}

cudaError_t cudaGraphInstantiateWithParams_ptsz(cudaGraphExec_t* made, cudaGraph_t graph,
                                                cudaGraphInstantiateParams* params) {
  return hipGraphInstantiateWithParams(made, graph, params);
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* made, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  return hipGraphInstantiate(made, graph, nullptr, nullptr, 0);
}

cudaError_t cudaGraphExecUpdate(cudaGraphExec_t executable, cudaGraph_t graph,
                                cudaGraphExecUpdateResultInfo* info) {
  return hipGraphExecUpdate(executable, graph, &info->errorNode, &info->result);
}

#if CUDART_VERSION >= 12020
cudaError_t cudaGraphAddNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
#if CUDART_VERSION >= 13000
                             const cudaGraphEdgeData* /*edges*/,
#endif
                             size_t count, cudaGraphNodeParams* params) {
  return hipGraphAddNode(node, graph, after, count, params);
}
#endif

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
