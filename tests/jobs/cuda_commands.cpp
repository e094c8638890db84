#include <cuda.h>
#include <gpusim.h>

#include "cuda_api.h"
#include "script.h"

// The puppet must also start without a driver.
#pragma weak cuDevicePrimaryCtxReset_v2
#pragma weak cuCtxDestroy_v2

namespace puppet {
namespace {

struct Gate {
  int number = -1;
};

template <typename Argument>
int call_driver(const Line& line, const std::string& name, Argument argument) {
  const std::string versioned = name + "_v2";
  void* function =
      line.text("by") == "address" ? by_address(name.c_str()) : from_driver(versioned.c_str());
  return reinterpret_cast<int (*)(Argument)>(function)(argument);
}

void reset(const Line& line) {
  if (line.text("by") == "link") {
    report(line, cuDevicePrimaryCtxReset(0));
  } else {
    report(line,
           line.has("by") ? call_driver(line, "cuDevicePrimaryCtxReset", 0) : cudaDeviceReset());
  }
}

void make_context(const Line& line) {
  using Create = int (*)(CUcontext*, unsigned, int);
  reinterpret_cast<int (*)(unsigned)>(from_driver("cuInit"))(0);
  report(line,
         reinterpret_cast<Create>(from_driver("cuCtxCreate_v2"))(&named<CUcontext>("own"), 0, 0));
}

void destroy_context(const Line& line) {
  CUcontext context = named<CUcontext>("own");
  report(line, line.text("by") == "link" ? cuCtxDestroy(context)
                                         : call_driver(line, "cuCtxDestroy", context));
}

void say_device(const Line& /*line*/) {
  int device = -1;
  cudaGetDevice(&device);
  say("device " + std::to_string(device));
}

}  // namespace

Commands cuda_commands() {
  return {
      {"device", [](const Line& line) { report(line, cudaSetDevice(line.integer("number"))); }},
      {"say_device", say_device},
      {"last_error", [](const Line& line) { report(line, cudaGetLastError()); }},
      {"reset", reset},
      {"context", make_context},
      {"destroy_context", destroy_context},
      {"allocate",
       [](const Line& line) {
         report(line, cudaMalloc(&named<void*>("allocated"), line.number("bytes")));
       }},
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
      {"set",
       [](const Line& line) { gpusim_set(line.text("name").c_str(), line.text("value").c_str()); }},
      {"skip_time",
       [](const Line& line) { gpusim_skip_time(line.number("seconds") * 1'000'000'000); }},
      {"flush_log", [](const Line& /*line*/) { gpusim_flush_log(); }},
  };
}

}  // namespace puppet
