#include "shim/profiler_abi.h"

#include <atomic>
#include <string_view>

#include "collectors/calls/caller.h"
#include "collectors/shield.h"
#include "collectors/tracer.h"
#include "shim/lifecycle.h"

namespace nccltap::profiler {
namespace {

Plugin* running_plugin() {
  const Tracer* tracer = shim::running_tracer();
  return tracer != nullptr ? tracer->plugin() : nullptr;
}

void* to_pointer(Plugin::Handle handle) {
  return reinterpret_cast<void*>(handle);
}

Plugin::Handle to_handle(const void* pointer) {
  return reinterpret_cast<Plugin::Handle>(pointer);
}

std::string_view text_of(const char* text) {
  return text != nullptr ? text : "";
}

Op op_named(const char* function) {
  return parse_op(text_of(function)).value_or(Op::other);
}

// Succeeds even where we are not wanted, as in a child that inherited the variable: after a
// failure, some versions of NCCL go on calling.
int open_communicator(void** context, int* mask, int rank, int ranks, int api_events) {
  *context = nullptr;
  if (Plugin* plugin = running_plugin()) {
    shielded([&] { *context = to_pointer(plugin->open_communicator(rank, ranks)); });
    const int channel_events = plugin->times_kernels() ? kKernelChannel : 0;
    std::atomic_ref(*mask).store(kColl | kP2p | channel_events | api_events,
                                 std::memory_order_relaxed);
  }
  return 0;
}

int init_v4(void** context, int* mask, const char* /*name*/, std::uint64_t /*hash*/, int /*nodes*/,
            int ranks, int rank, void* /*logger*/) {
  return open_communicator(context, mask, rank, ranks, 0);
}

int init_v5(void** context, std::uint64_t /*hash*/, int* mask, const char* /*name*/, int /*nodes*/,
            int ranks, int rank, void* /*logger*/) {
  return open_communicator(context, mask, rank, ranks, kCollApi | kP2pApi);
}

// These come inside our wrapper. Their handle comes back as the parent of the call's tasks.
Plugin::Handle start_api_event(Plugin& plugin) {
  const Caller* caller = shim::this_thread.caller;
  const std::optional<std::int64_t> id =
      caller != nullptr ? caller->row_in_progress() : std::nullopt;
  if (!id) {
    return 0;
  }
  plugin.count_task(*id);
  return static_cast<Plugin::Handle>(*id) + 1;
}

Plugin::Task task_of(const Coll& coll) {
  return {.key = {.op = op_named(coll.function), .source = coll.source, .target = coll.target},
          .count = coll.count,
          .channels = coll.channels,
          .algo = text_of(coll.algo),
          .proto = text_of(coll.proto)};
}

Plugin::Task task_of(const P2p& p2p) {
  return {.key = {.op = op_named(p2p.function), .peer = p2p.peer, .source = p2p.buffer},
          .count = p2p.count,
          .channels = p2p.channels};
}

template <typename Type>
Plugin::Handle start(Plugin& plugin, void* context, const EventDescriptor<Type>& event) {
  constexpr bool kHasApiEvents = sizeof(Type) > 1;
  const Plugin::Handle parent = to_handle(event.parent);
  const std::uint64_t type = event.type;
  if (type == kKernelChannel) {
    plugin.start_channel(parent, event.kernel_channel.channel,
                         static_cast<std::int64_t>(event.kernel_channel.gpu_time));
    return parent;
  }
  if (type == kGroup) {
    // NCCL 2.27 reports a kernel's tasks only if its group has a handle.
    return 1;
  }
  if (type == kCollApi || type == kP2pApi) {
    return start_api_event(plugin);
  }
  if (type != kColl && type != kP2p) {
    return 0;
  }
  Plugin::Task task = type == kColl ? task_of(event.coll) : task_of(event.p2p);
  if (kHasApiEvents && parent != 0) {
    task.call_id = static_cast<std::int64_t>(parent - 1);
  }
  return plugin.start_task(to_handle(context), task);
}

template <typename Type>
int start_event(void* context, void** handle, EventDescriptor<Type>* event) {
  *handle = nullptr;
  if (Plugin* plugin = running_plugin()) {
    shielded([&] { *handle = to_pointer(start(*plugin, context, *event)); });
  }
  return 0;
}

// NOLINTNEXTLINE(readability-non-const-parameter): NCCL's signature.
int record_state(void* handle, int state, std::uint64_t* arguments) {
  Plugin* plugin = running_plugin();
  if (plugin != nullptr && state == kKernelChannelStop && arguments != nullptr) {
    shielded(
        [&] { plugin->stop_channel(to_handle(handle), static_cast<std::int64_t>(*arguments)); });
  }
  return 0;
}

// A task's stop means only that it was enqueued, and handles hold nothing to free.
int ignore(void* /*handle*/) {
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): NCCL looks these up.
extern "C" {
[[gnu::visibility("default")]] constinit TableV4 ncclProfiler_v4{
    "nccltap", init_v4, start_event<std::uint8_t>, ignore, record_state, ignore};
[[gnu::visibility("default")]] constinit TableV5 ncclProfiler_v5{
    "nccltap", init_v5, start_event<std::uint64_t>, ignore, record_state, ignore};
}
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

}  // namespace nccltap::profiler
