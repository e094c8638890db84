// Nothing here has a destructor to run around the real call, for the reason given in tracing.h.
#include "shim/runtime_tracing.h"

#include <algorithm>
#include <optional>

#include "collectors/shield.h"
#include "collectors/tracer.h"
#include "collectors/waits/blocking_streams.h"
#include "shim/loaded_objects.h"
#include "shim/tracing.h"

namespace nccltap::shim::runtime {
namespace {

// Of cudaGraphNodeParams.
struct NodeParameters {
  static constexpr int kChildGraph = 4;
  int type;
  std::array<int, 3> reserved;
  void* graph;
};

enum class CopyKind : std::uint32_t { host_to_device = 1, device_to_host = 2 };

CopyKind kind_of_copy(const RuntimeCall& call) {
  return static_cast<CopyKind>(reinterpret_cast<std::uintptr_t>(call.arguments[3]));
}

void mark_joins(const Joins& joins, JoinedBy by) {
  if (Caller* const caller = joins.count > 0 ? caller_here(false) : nullptr) {
    caller->waits().join(joins, by);
  }
}

void add_host_wait(ComputeStream& gpu, Ticks start, Ticks end) {
  const Ticks last_end = gpu.host_wait_end;
  if (last_end == 0) {
    gpu.host_wait_start = start;
    gpu.host_wait_gaps = 0;
  } else {
    // A wait that overlaps another thread's adds no gap, and gaps can only lie before its start.
    const Ticks gaps = gpu.host_wait_gaps + std::max<Ticks>(start - last_end, 0);
    gpu.host_wait_gaps = std::min(gaps, std::max<Ticks>(start - gpu.host_wait_start, 0));
  }
  gpu.host_wait_end = end;
}

// So that a sample of Python's stack can tell waiting from work.
gpu::Result call_as_wait(const Tracer& tracer, const RuntimeCall& call) {
  const Caller* const caller = this_thread.caller;
  if (caller != nullptr) {
    caller->note_host_wait(true);
  }
  const gpu::Result result = call();
  if (caller != nullptr) {
    caller->note_host_wait(false);
  }
  if (result != gpu::kSuccess) [[unlikely]] {
    tracer.notice_failure(result);
  }
  return result;
}

gpu::Result wait_on_host(const Tracer& tracer, const Joins& joins, const RuntimeCall& call) {
  ComputeStream* const gpu = joins.gpu;
  if (gpu == nullptr) {
    return call_as_wait(tracer, call);
  }
  mark_joins(joins, JoinedBy::host);
  const Ticks start = tracer.clock().ticks();
  const gpu::Result result = call_as_wait(tracer, call);
  if (!tracer.is_paused()) {
    add_host_wait(*gpu, start, tracer.clock().ticks());
  }
  return result;
}

template <typename Action>
gpu::Result follow_on_success(const RuntimeCall& call, Action action) {
  const gpu::Result result = call();
  if (result == gpu::kSuccess) {
    shielded(action);
  }
  return result;
}

void add_node_in(Tracer& tracer, const RuntimeCall& call, std::size_t parameters) {
  const auto* const node = static_cast<const NodeParameters*>(call.arguments[parameters]);
  if (node->type == NodeParameters::kChildGraph) {
    tracer.graphs().add_child(call.arguments[1], node->graph);
  }
}

std::optional<int> ask_runtime_version(const RuntimeCall& call) {
  const std::optional<LoadedObject> object = object_at(reinterpret_cast<void*>(call.real));
  void* const found = object ? find_through(object->path, "cudaRuntimeGetVersion") : nullptr;
  int version = 0;
  const bool is_known =
      found != nullptr && reinterpret_cast<gpu::Result (*)(int*)>(found)(&version) == gpu::kSuccess;
  return is_known ? std::optional(version) : std::nullopt;
}

// Asking lists all loaded objects, and a graph may be built from thousands of nodes.
std::optional<int> runtime_version_of(const RuntimeCall& call) {
  struct Answer {
    RuntimeFunction* function = nullptr;
    std::uint64_t unloads = 0;
    std::optional<int> version;
  };
  static constinit thread_local Answer last [[gnu::tls_model("initial-exec")]];
  const std::uint64_t unloads = unload_count();
  if (last.function != call.real || last.unloads != unloads) {
    last = {.function = call.real, .unloads = unloads, .version = ask_runtime_version(call)};
  }
  return last.version;
}

}  // namespace

gpu::Result create_stream(const RuntimeCall& call) {
  BlockingStreams::note_stream(0);
  return call();
}

gpu::Result create_stream_with_flags(const RuntimeCall& call) {
  BlockingStreams::note_stream(reinterpret_cast<std::uintptr_t>(call.arguments[1]));
  return call();
}

gpu::Result record_event(Tracer& tracer, const RuntimeCall& call) {
  const gpu::Result result = call();
  if (result == gpu::kSuccess) {
    ComputeStream* const gpu = tracer.order().record(call.arguments[0], call.stream(1));
    if (Caller* const caller = gpu != nullptr ? caller_here(false) : nullptr) {
      caller->waits().foresee_fork(*gpu);
    }
  } else {
    tracer.notice_failure(result);
  }
  return result;
}

gpu::Result wait_for_event(Tracer& tracer, const RuntimeCall& call) {
  Joins joins;
  tracer.order().wait(call.stream(0), call.arguments[1], joins);
  mark_joins(joins, JoinedBy::stream);
  return call();
}

gpu::Result synchronize_stream(Tracer& tracer, const RuntimeCall& call) {
  Joins joins;
  tracer.order().wait_on_host_for_stream(call.stream(0), joins);
  return wait_on_host(tracer, joins, call);
}

gpu::Result synchronize_event(Tracer& tracer, const RuntimeCall& call) {
  Joins joins;
  tracer.order().wait_on_host_for_event(call.arguments[0], joins);
  return wait_on_host(tracer, joins, call);
}

gpu::Result synchronize_device(Tracer& tracer, const RuntimeCall& call) {
  Joins joins;
  tracer.order().wait_on_host_for_device(joins);
  return wait_on_host(tracer, joins, call);
}

// One to pageable memory, as for `.cpu()`, returns only when the stream has got there.
gpu::Result copy_memory(Tracer& tracer, const RuntimeCall& call) {
  return kind_of_copy(call) == CopyKind::device_to_host ? call_as_wait(tracer, call) : call();
}

// PyTorch's `.item()` on HIP, where CUDA has a copy and then a wait. One within the GPU does not
// wait.
gpu::Result copy_and_synchronize(Tracer& tracer, const RuntimeCall& call) {
  if (!is_any_of(kind_of_copy(call), CopyKind::host_to_device, CopyKind::device_to_host)) {
    return call();
  }
  Joins joins;
  tracer.order().wait_on_host_for_stream(call.stream(4), joins);
  return wait_on_host(tracer, joins, call);
}

// What is destroyed is forgotten first: afterwards another thread may already have its handle.
gpu::Result destroy_event(Tracer& tracer, const RuntimeCall& call) {
  tracer.order().forget_event(call.arguments[0]);
  return call();
}

gpu::Result destroy_stream(Tracer& tracer, const RuntimeCall& call) {
  tracer.order().forget_stream(call.arguments[0]);
  return call();
}

gpu::Result destroy_graph(Tracer& tracer, const RuntimeCall& call) {
  shielded([&] { tracer.graphs().forget_graph(call.arguments[0]); });
  return call();
}

gpu::Result destroy_executable(Tracer& tracer, const RuntimeCall& call) {
  if (tracer.graphs().captures_in(call.arguments[0]) != nullptr) {
    shielded([&] { tracer.graphs().set_executable(call.arguments[0], nullptr); });
  }
  return call();
}

gpu::Result begin_capture(Tracer& tracer, const RuntimeCall& call) {
  return follow_on_success(call, [&] { tracer.graphs().begin_capture(call.stream(0), false); });
}

gpu::Result begin_capture_to_graph(Tracer& tracer, const RuntimeCall& call) {
  return follow_on_success(call, [&] { tracer.graphs().begin_capture(call.stream(0), true); });
}

gpu::Result end_capture(Tracer& tracer, const RuntimeCall& call) {
  const gpu::Result result = call();
  shielded([&] {
    tracer.graphs().end_capture(call.stream(0), result == gpu::kSuccess ? call.result(1) : nullptr);
  });
  return result;
}

gpu::Result create_graph(Tracer& tracer, const RuntimeCall& call) {
  return follow_on_success(call, [&] { tracer.graphs().forget_graph(call.result(0)); });
}

gpu::Result clone_graph(Tracer& tracer, const RuntimeCall& call) {
  return follow_on_success(call, [&] {
    tracer.graphs().forget_graph(call.result(0));
    tracer.graphs().add_child(call.result(0), call.arguments[1]);
  });
}

gpu::Result add_child_node(Tracer& tracer, const RuntimeCall& call) {
  return follow_on_success(
      call, [&] { tracer.graphs().add_child(call.arguments[1], call.arguments[4]); });
}

// CUDA 13 gave this name to what CUDA 12 calls `_v2`.
gpu::Result add_node(Tracer& tracer, const RuntimeCall& call) {
  return follow_on_success(call, [&] {
    if (const std::optional<int> version = runtime_version_of(call)) {
      add_node_in(tracer, call, *version >= 13000 ? 5 : 4);
    }
  });
}

gpu::Result add_node_without_edges(Tracer& tracer, const RuntimeCall& call) {
  return follow_on_success(call, [&] { add_node_in(tracer, call, 4); });
}

gpu::Result add_node_with_edges(Tracer& tracer, const RuntimeCall& call) {
  return follow_on_success(call, [&] { add_node_in(tracer, call, 5); });
}

gpu::Result instantiate(Tracer& tracer, const RuntimeCall& call) {
  return follow_on_success(
      call, [&] { tracer.graphs().set_executable(call.result(0), call.arguments[1]); });
}

gpu::Result update_executable(Tracer& tracer, const RuntimeCall& call) {
  return follow_on_success(
      call, [&] { tracer.graphs().set_executable(call.arguments[0], call.arguments[1]); });
}

gpu::Result replace_child(Tracer& tracer, const RuntimeCall& call) {
  return follow_on_success(
      call, [&] { tracer.graphs().replace_child(call.arguments[0], call.arguments[2]); });
}

gpu::Result launch_graph(Tracer& tracer, const RuntimeCall& call) {
  Graphs& graphs = tracer.graphs();
  const Captures* const captures = graphs.captures_in(call.arguments[0]);
  Caller* const caller = captures != nullptr ? caller_here(false) : nullptr;
  if (caller == nullptr) {
    return call();
  }
  if (const auto capture =
          graphs.is_any_capture_open() ? graphs.capture_of(call.stream(1)) : std::nullopt) {
    return follow_on_success(call, [&] { graphs.add_launch(*capture, *captures); });
  }
  caller->begin_replay(*captures, call.stream(1));
  const gpu::Result result = call();
  caller->end_replay(*captures, result == gpu::kSuccess);
  return result;
}

}  // namespace nccltap::shim::runtime
