#include <dlfcn.h>

#include <utility>

#include "cuda_api.h"
#include "script.h"

namespace puppet {
namespace {

void make_stream(const Line& line) {
  const unsigned flags = line.number("blocking") != 0 ? cudaStreamDefault : cudaStreamNonBlocking;
  report(line, chosen(line, "cuStreamCreate", cudaStreamCreateWithFlags)(
                   &named<cudaStream_t>(line.text("name")), flags));
}

void destroy_stream(const Line& line) {
  auto* destroy =
      line.text("by") == "driver"
          ? reinterpret_cast<decltype(&cudaStreamDestroy)>(from_driver("cuStreamDestroy_v2"))
          : cudaStreamDestroy;
  report(line, destroy(stream_of(line)));
}

// Made on first use.
cudaEvent_t event_of(const Line& line) {
  auto& event = named<cudaEvent_t>(line.text("event"));
  if (event == nullptr) {
    report(line,
           chosen(line, "cuEventCreate", cudaEventCreateWithFlags)(&event, cudaEventDisableTiming));
  }
  return event;
}

void destroy_event(const Line& line) {
  cudaEvent_t event = std::exchange(named<cudaEvent_t>(line.text("event")), nullptr);
  report(line, chosen(line, "cuEventDestroy", cudaEventDestroy)(event));
}

void record_event(const Line& line) {
  if (line.has("flags")) {
    auto* record = chosen(line, "cuEventRecordWithFlags", cudaEventRecordWithFlags,
                          cudaEventRecordWithFlags_ptsz);
    report(line, record(event_of(line), stream_of(line), line.integer("flags")));
  } else {
    auto* record = chosen(line, "cuEventRecord", cudaEventRecord, cudaEventRecord_ptsz);
    report(line, record(event_of(line), stream_of(line)));
  }
}

void wait_for_event(const Line& line) {
  auto* wait = chosen(line, "cuStreamWaitEvent", cudaStreamWaitEvent, cudaStreamWaitEvent_ptsz);
  report(line, wait(stream_of(line), event_of(line), line.integer("flags")));
}

void sync_device(const Line& line) {
  report(line, chosen(line, "cuCtxSynchronize", cudaDeviceSynchronize)());
}

void sync_stream(const Line& line) {
  auto* sync =
      chosen(line, "cuStreamSynchronize", cudaStreamSynchronize, cudaStreamSynchronize_ptsz);
  report(line, sync(stream_of(line)));
}

void sync_event(const Line& line) {
  report(line, chosen(line, "cuEventSynchronize", cudaEventSynchronize)(event_of(line)));
}

void query_event(const Line& line) {
  report(line, cudaEventQuery(event_of(line)));
}

// HIP's alone.
void copy_with_stream(const Line& line) {
  using Copy = int (*)(void*, const void*, std::size_t, int, cudaStream_t);
  static float value = 0;
  const auto copy = reinterpret_cast<Copy>(dlsym(RTLD_DEFAULT, "hipMemcpyWithStream"));
  report(line,
         copy(&value, &value, 0, line.integer("kind", cudaMemcpyDeviceToHost), stream_of(line)));
}

}  // namespace

cudaStream_t stream_of(const Line& line) {
  const std::string name = line.text("stream");
  if (name == "per_thread") {
    return cudaStreamPerThread;
  }
  if (name == "legacy") {
    return cudaStreamLegacy;
  }
  return name.empty() ? nullptr : named<cudaStream_t>(name);
}

Commands stream_commands() {
  return {
      {"stream", make_stream},          {"destroy_stream", destroy_stream},
      {"record", record_event},         {"wait", wait_for_event},
      {"destroy_event", destroy_event}, {"sync", sync_device},
      {"sync_stream", sync_stream},     {"sync_event", sync_event},
      {"query", query_event},           {"copy_with_stream", copy_with_stream},
  };
}

}  // namespace puppet
