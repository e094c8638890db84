// HIP's runtime behind the driver's table.
#include <dlfcn.h>

#include <cstdint>

#include "collectors/gpu/driver_loading.h"
#include "collectors/gpu/hip_abi.h"

namespace nccltap::gpu {
namespace {

constexpr Result kNotSupported = 801;

constinit HipFunctions hip;

// Unlike CUDA's driver, HIP keeps a failure for the thread's next hipGetLastError. PyTorch would
// take ours for its own kernel's, and raise.
template <auto Function, typename... Arguments>
Result call_hip(Arguments... arguments) {
  const Result result = hip.*Function != nullptr ? (hip.*Function)(arguments...) : kNotSupported;
  if (result != kSuccess && result != kNotReady) [[unlikely]] {
    hip.take_last_error();
  }
  return result;
}

// HIP has devices and no contexts. Its hipCtxPopCurrent does not even put the device back.
Context context_of(int device) {
  return reinterpret_cast<Context>(static_cast<std::intptr_t>(device) + 1);
}

Result make_current(Context context) {
  const auto device = static_cast<int>(reinterpret_cast<std::intptr_t>(context) - 1);
  return call_hip<&HipFunctions::set_device>(device);
}

template <auto Function, typename... Arguments>
Result ask_context(Context* context, Arguments... arguments) {
  int device = -1;
  const Result result = call_hip<Function>(arguments..., &device);
  *context = result == kSuccess ? context_of(device) : nullptr;
  return result;
}

void add_devices(Driver& driver) {
  driver.get_current = ask_context<&HipFunctions::get_device>;
  driver.set_current = driver.push_current = make_current;
  driver.pop_current = [](Context* previous) { return make_current(*previous); };
  driver.current_device = call_hip<&HipFunctions::get_device>;
  driver.stream_context = [](Stream stream, Context* context) {
    return ask_context<&HipFunctions::stream_device>(context, stream);
  };
  // A device has one life, unless it is reset, and hipDeviceReset is wrapped.
  driver.context_id = [](Context /*context*/, unsigned long long* id) {
    *id = 0;
    return kSuccess;
  };
  driver.primary_state = [](int device, unsigned* /*flags*/, int* is_active) {
    int count = 0;
    const Result result = call_hip<&HipFunctions::device_count>(&count);
    *is_active = device < count ? 1 : 0;
    return result;
  };
  driver.retain_primary = [](Context* context, int device) {
    *context = context_of(device);
    return kSuccess;
  };
  driver.release_primary = [](int /*device*/) { return kSuccess; };
  driver.device_name = call_hip<&HipFunctions::device_name>;
  driver.device_bus_id = call_hip<&HipFunctions::device_bus_id>;
  driver.memory_info = call_hip<&HipFunctions::memory_info>;
}

void add_streams_and_events(Driver& driver) {
  // An ordinary event flushes the GPU's caches. All are timed, as `query` needs: HIP enqueues the
  // same command either way.
  driver.create_event = [](Event* event, unsigned /*flags*/) {
    return call_hip<&HipFunctions::create_event>(event, kHipDisableSystemFence);
  };
  // hipEventQuery looks at the stream that the event was last recorded on. That may have been
  // freed, and if it has begun to capture since, the capture is invalidated, in any mode. This does
  // not.
  driver.query = [](Event event) {
    float none = 0;
    return call_hip<&HipFunctions::elapsed>(&none, event, event);
  };
  driver.elapsed = call_hip<&HipFunctions::elapsed>;
  // HIP 6.2 takes hipStreamLegacy for a pointer here.
  driver.record = [](Event event, Stream stream) {
    const bool is_legacy = is_default_stream(stream) && stream != per_thread_stream();
    return call_hip<&HipFunctions::record>(event, is_legacy ? nullptr : stream);
  };
  // Each priority has its own few hardware queues. Ours then takes none from the job's streams.
  driver.create_stream = [](Stream* stream, unsigned flags) {
    return call_hip<&HipFunctions::create_stream>(stream, flags, kHipLowPriority);
  };
  // Each record holds a signal, of which a process has few. Querying the stream would free them
  // too, but can invalidate another thread's capture.
  driver.retire_stream = call_hip<&HipFunctions::destroy_stream>;
  driver.is_capturing = call_hip<&HipFunctions::is_capturing>;
  driver.capture_info = call_hip<&HipFunctions::capture_info>;
  driver.exchange_capture_mode = call_hip<&HipFunctions::exchange_capture_mode>;
  driver.stream_flags = call_hip<&HipFunctions::stream_flags>;
}

const char* find_hip_functions(const Runtime& runtime) {
  Loader loader(runtime.hip, runtime.find);
  loader.need(hip.take_last_error, {"hipGetLastError"});
  loader.need(hip.get_device, {"hipGetDevice"});
  loader.need(hip.set_device, {"hipSetDevice"});
  loader.need(hip.is_capturing, {"hipStreamIsCapturing"});
  loader.need(hip.record, {"hipEventRecord"});
  loader.need(hip.create_event, {"hipEventCreateWithFlags"});
  loader.need(hip.elapsed, {"hipEventElapsedTime"});
  loader.need(hip.exchange_capture_mode, {"hipThreadExchangeStreamCaptureMode"});
  loader.want(hip.create_stream, {"hipStreamCreateWithPriority"});
  loader.want(hip.destroy_stream, {"hipStreamDestroy"});
  loader.want(hip.device_count, {"hipGetDeviceCount"});
  loader.want(hip.stream_device, {"hipStreamGetDevice"});
  loader.want(hip.stream_flags, {"hipStreamGetFlags"});
  loader.want(hip.capture_info, {"hipStreamGetCaptureInfo_v2", "hipStreamGetCaptureInfo"});
  loader.want(hip.device_name, {"hipDeviceGetName"});
  loader.want(hip.device_bus_id, {"hipDeviceGetPCIBusId"});
  loader.want(hip.memory_info, {"hipMemGetInfo"});
  loader.want(hip.version, {"hipRuntimeGetVersion"});
  loader.want(hip.error_name, {"hipGetErrorName"});
  // The job must not find our misses in its own dlerror().
  dlerror();
  return loader.missing;
}

}  // namespace

std::optional<Driver> load_hip(const Runtime& runtime, std::string& why_not) {
  if (const char* const missing = find_hip_functions(runtime)) {
    why_not = std::string("the job's HIP lacks ") + missing;
    return std::nullopt;
  }
  Driver driver{.name = runtime.name()};
  add_devices(driver);
  add_streams_and_events(driver);
  if (hip.stream_device == nullptr) {
    driver.stream_context = nullptr;
  }
  // 60443483 is 6.4, which CUDA would call 6040.
  driver.version = [](int* code) {
    const Result result = call_hip<&HipFunctions::version>(code);
    *code = (*code / 10'000'000 * 1000) + (*code / 100'000 % 100 * 10);
    return result;
  };
  driver.error_name = [](Result result, const char** name) {
    *name = hip.error_name != nullptr ? hip.error_name(result) : nullptr;
    return kSuccess;
  };
  return driver;
}

}  // namespace nccltap::gpu
