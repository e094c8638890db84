#include <gpusim.h>

#include "script.h"

namespace puppet {
namespace {

struct Gate {
  int number = -1;
};

void make_stream(const Line& line) {
  auto& stream = named<cudaStream_t>(line.text("name"));
  report(line, cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
}

void end_capture(const Line& line) {
  cudaGraph_t graph = nullptr;
  report(line, cudaStreamEndCapture(stream_of(line), &graph));
  if (graph != nullptr) {
    report(line, cudaGraphInstantiate(&named<cudaGraphExec_t>(line.text("graph")), graph, 0));
    cudaGraphDestroy(graph);
  }
}

void say_device(const Line& /*line*/) {
  int device = -1;
  cudaGetDevice(&device);
  say("device " + std::to_string(device));
}

}  // namespace

cudaStream_t stream_of(const Line& line) {
  const std::string name = line.text("stream");
  if (name == "per_thread") {
    return cudaStreamPerThread;
  }
  return name.empty() ? nullptr : named<cudaStream_t>(name);
}

Commands cuda_commands() {
  return {
      {"device", [](const Line& line) { report(line, cudaSetDevice(line.integer("number"))); }},
      {"say_device", say_device},
      {"reset", [](const Line& line) { report(line, cudaDeviceReset()); }},
      {"allocate",
       [](const Line& line) {
         report(line, cudaMalloc(&named<void*>("allocated"), line.number("bytes")));
       }},
      {"stream", make_stream},
      {"destroy_stream",
       [](const Line& line) { report(line, cudaStreamDestroy(stream_of(line))); }},
      {"sync", [](const Line& line) { report(line, cudaDeviceSynchronize()); }},
      {"sync_stream",
       [](const Line& line) { report(line, cudaStreamSynchronize(stream_of(line))); }},
      {"kernel",
       [](const Line& line) {
         report(line, gpusim_launch_kernel(stream_of(line), line.number("us") * 1000));
       }},
      {"gate",
       [](const Line& line) {
         named<Gate>(line.text("name")).number = gpusim_launch_gate(stream_of(line));
       }},
      {"open_gate",
       [](const Line& line) { gpusim_open_gate(named<Gate>(line.text("name")).number); }},
      {"begin_capture",
       [](const Line& line) {
         report(line, cudaStreamBeginCapture(stream_of(line), cudaStreamCaptureModeGlobal));
       }},
      {"end_capture", end_capture},
      {"replay",
       [](const Line& line) {
         report(line, cudaGraphLaunch(named<cudaGraphExec_t>(line.text("graph")), stream_of(line)));
       }},
      {"set",
       [](const Line& line) { gpusim_set(line.text("name").c_str(), line.text("value").c_str()); }},
      {"skip_time",
       [](const Line& line) { gpusim_skip_time(line.number("seconds") * 1'000'000'000); }},
      {"flush_log", [](const Line& /*line*/) { gpusim_flush_log(); }},
  };
}

}  // namespace puppet
