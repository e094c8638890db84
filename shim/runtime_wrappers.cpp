#include "shim/runtime_wrappers.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <type_traits>

#include "collectors/tracer.h"
#include "shim/lifecycle.h"
#include "shim/runtime_callers.h"
#include "shim/runtime_tracing.h"

namespace nccltap::shim {

// The lists of the runtimes' wrapped calls: X(name, how it is traced, what stream 0 means).
// Streams are followed in the driver too, since an event of ours depends on which of them exist.
#define NCCLTAP_ON_STREAM(X, name, trace) \
  X(name, trace, legacy)                  \
  X(name##_ptsz, trace, per_thread)

#define NCCLTAP_CUDA_CALLS(X)                                                 \
  NCCLTAP_ON_STREAM(X, cudaEventRecord, record_event)                         \
  NCCLTAP_ON_STREAM(X, cudaEventRecordWithFlags, record_event)                \
  NCCLTAP_ON_STREAM(X, cudaStreamWaitEvent, wait_for_event)                   \
  NCCLTAP_ON_STREAM(X, cudaStreamSynchronize, synchronize_stream)             \
  X(cudaEventSynchronize, synchronize_event, legacy)                          \
  X(cudaDeviceSynchronize, synchronize_device, legacy)                        \
  NCCLTAP_ON_STREAM(X, cudaMemcpyAsync, copy_memory)                          \
  X(cudaEventDestroy, destroy_event, legacy)                                  \
  X(cudaStreamCreate, create_stream, legacy)                                  \
  X(cudaStreamCreateWithFlags, create_stream_with_flags, legacy)              \
  X(cudaStreamCreateWithPriority, create_stream_with_flags, legacy)           \
  X(cudaStreamDestroy, destroy_stream, legacy)                                \
  X(cuStreamCreate, create_stream_with_flags, legacy)                         \
  X(cuStreamCreateWithPriority, create_stream_with_flags, legacy)             \
  X(cuStreamDestroy, destroy_stream, legacy)                                  \
  X(cuStreamDestroy_v2, destroy_stream, legacy)                               \
  NCCLTAP_ON_STREAM(X, cudaStreamBeginCapture, begin_capture)                 \
  NCCLTAP_ON_STREAM(X, cudaStreamBeginCaptureToGraph, begin_capture_to_graph) \
  NCCLTAP_ON_STREAM(X, cudaStreamEndCapture, end_capture)                     \
  X(cudaGraphCreate, create_graph, legacy)                                    \
  X(cudaGraphClone, clone_graph, legacy)                                      \
  X(cudaGraphAddChildGraphNode, add_child_node, legacy)                       \
  X(cudaGraphAddNode, add_node, legacy)                                       \
  X(cudaGraphAddNode_v2, add_node_with_edges, legacy)                         \
  X(cudaGraphDestroy, destroy_graph, legacy)                                  \
  X(cudaGraphInstantiate, instantiate, legacy)                                \
  X(cudaGraphInstantiateWithFlags, instantiate, legacy)                       \
  NCCLTAP_ON_STREAM(X, cudaGraphInstantiateWithParams, instantiate)           \
  X(cudaGraphExecUpdate, update_executable, legacy)                           \
  X(cudaGraphExecChildGraphNodeSetParams, replace_child, legacy)              \
  X(cudaGraphExecDestroy, destroy_executable, legacy)                         \
  NCCLTAP_ON_STREAM(X, cudaGraphLaunch, launch_graph)

#define NCCLTAP_ON_HIP_STREAM(X, name, trace) \
  X(name, trace, legacy)                      \
  X(name##_spt, trace, per_thread)

#define NCCLTAP_HIP_CALLS(X)                                         \
  NCCLTAP_ON_HIP_STREAM(X, hipEventRecord, record_event)             \
  X(hipEventRecordWithFlags, record_event, legacy)                   \
  NCCLTAP_ON_HIP_STREAM(X, hipStreamWaitEvent, wait_for_event)       \
  NCCLTAP_ON_HIP_STREAM(X, hipStreamSynchronize, synchronize_stream) \
  X(hipEventSynchronize, synchronize_event, legacy)                  \
  X(hipDeviceSynchronize, synchronize_device, legacy)                \
  NCCLTAP_ON_HIP_STREAM(X, hipMemcpyAsync, copy_memory)              \
  X(hipMemcpyWithStream, copy_and_synchronize, legacy)               \
  X(hipEventDestroy, destroy_event, legacy)                          \
  X(hipStreamCreate, create_stream, legacy)                          \
  X(hipExtStreamCreateWithCUMask, create_stream, legacy)             \
  X(hipStreamCreateWithFlags, create_stream_with_flags, legacy)      \
  X(hipStreamCreateWithPriority, create_stream_with_flags, legacy)   \
  X(hipStreamDestroy, destroy_stream, legacy)                        \
  NCCLTAP_ON_HIP_STREAM(X, hipStreamBeginCapture, begin_capture)     \
  X(hipStreamBeginCaptureToGraph, begin_capture_to_graph, legacy)    \
  NCCLTAP_ON_HIP_STREAM(X, hipStreamEndCapture, end_capture)         \
  X(hipGraphCreate, create_graph, legacy)                            \
  X(hipGraphClone, clone_graph, legacy)                              \
  X(hipGraphAddChildGraphNode, add_child_node, legacy)               \
  X(hipGraphAddNode, add_node_without_edges, legacy)                 \
  X(hipGraphDestroy, destroy_graph, legacy)                          \
  X(hipGraphInstantiate, instantiate, legacy)                        \
  X(hipGraphInstantiateWithFlags, instantiate, legacy)               \
  X(hipGraphInstantiateWithParams, instantiate, legacy)              \
  X(hipGraphExecUpdate, update_executable, legacy)                   \
  X(hipGraphExecChildGraphNodeSetParams, replace_child, legacy)      \
  X(hipGraphExecDestroy, destroy_executable, legacy)                 \
  NCCLTAP_ON_HIP_STREAM(X, hipGraphLaunch, launch_graph)

#define NCCLTAP_RUNTIME_CALLS(X) NCCLTAP_CUDA_CALLS(X) NCCLTAP_HIP_CALLS(X)

namespace {

#define NCCLTAP_AS_NAME(name, ...) #name,
constexpr auto kRuntimeNames =
    std::to_array<std::string_view>({NCCLTAP_RUNTIME_CALLS(NCCLTAP_AS_NAME)});

constexpr std::size_t index_of(std::string_view name) {
  return std::ranges::find(kRuntimeNames, name) - kRuntimeNames.begin();
}

constexpr bool is_hips(std::string_view name) {
  return name.starts_with("hip");
}

static_assert(kRuntimeNames.size() <= RuntimeCaller::kMostFunctions);

[[gnu::always_inline]] inline RuntimeFunction* route(const void* caller, std::size_t index) {
  const RuntimeCaller* const last = this_thread.last_runtime_caller;
  void* function =
      last != nullptr && last->covers(caller) ? last->functions[index].load() : nullptr;
  if (function == nullptr) [[unlikely]] {
    const char* const name = kRuntimeNames[index].data();
    function = route_runtime_call(caller, index, name);
  }
  return reinterpret_cast<RuntimeFunction*>(function);
}

// For what must be known even of the time before the first NCCL call.
template <gpu::Result (*Trace)(const RuntimeCall&), DefaultStream Zero, bool IsHip>
gpu::Result enter_runtime(RuntimeFunction* real, Word first, Word second, Word third, Word fourth,
                          Word fifth, Word sixth) {
  return Trace({.real = real, .arguments = {first, second, third, fourth, fifth, sixth}});
}

template <RuntimeTrace Trace, DefaultStream Zero, bool IsHip>
gpu::Result enter_runtime(RuntimeFunction* real, Word first, Word second, Word third, Word fourth,
                          Word fifth, Word sixth) {
  Tracer* const tracer = running_tracer();
  // NCCL's own calls are part of its launch. Another runtime's handles mean nothing to our driver.
  if (tracer == nullptr || this_thread.inside != nullptr || this_thread.is_inside_runtime ||
      (tracer->runtime().hip != nullptr) != IsHip) {
    return real(first, second, third, fourth, fifth, sixth);
  }
  this_thread.is_inside_runtime = true;
  const gpu::Result result = Trace(
      *tracer,
      {.real = real, .arguments = {first, second, third, fourth, fifth, sixth}, .zero = Zero});
  this_thread.is_inside_runtime = false;
  return result;
}

template <auto Trace, DefaultStream Zero, bool IsHip, typename... Words>
[[gnu::always_inline]] inline gpu::Result enter_export(RuntimeFunction* real, Words... words) {
  if (real == nullptr) [[unlikely]] {
    return kUnknownCudaError;
  }
  const RuntimeCaller* const caller = this_thread.last_runtime_caller;
  if (std::is_same_v<decltype(Trace), RuntimeTrace> && caller != nullptr && caller->is_nccl) {
    return real(words...);
  }
  return enter_runtime<Trace, Zero, IsHip>(real, words...);
}

}  // namespace

#define NCCLTAP_AS_RUNTIME_EXPORT(name, trace, zero)                                             \
  extern "C" [[gnu::visibility("default")]] gpu::Result name(                                    \
      Word first, Word second, Word third, Word fourth, Word fifth, Word sixth) {                \
    constexpr std::size_t kIndex = index_of(#name);                                              \
    return enter_export<runtime::trace, DefaultStream::zero, is_hips(#name)>(                    \
        route(__builtin_return_address(0), kIndex), first, second, third, fourth, fifth, sixth); \
  }
NCCLTAP_RUNTIME_CALLS(NCCLTAP_AS_RUNTIME_EXPORT)

MakeHook runtime_hook_maker_for(std::string_view name) {
#define NCCLTAP_AS_HOOK_MAKER(name, trace, zero) \
  Hooks<enter_runtime<runtime::trace, DefaultStream::zero, is_hips(#name)>>::around,
  static constexpr std::array<MakeHook, kRuntimeNames.size()> kMakers{
      NCCLTAP_RUNTIME_CALLS(NCCLTAP_AS_HOOK_MAKER)};
  const std::size_t index = index_of(name);
  return index < kMakers.size() ? kMakers[index] : nullptr;
}

}  // namespace nccltap::shim
