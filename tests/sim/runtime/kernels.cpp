// The runtime API: kernels, and the calls that nvcc generates. Kernels only take time.
#include "core/kernels.h"

#include <array>

#include "core/settings.h"
#include "runtime/runtime_call.h"

using namespace gpusim;

namespace {

struct Dimensions {
  unsigned x;
  unsigned y;
  unsigned z;
};

// Also the start of cudaLaunchConfig_t.
struct LaunchShape {
  Dimensions grid;
  Dimensions block;
  std::size_t shared_bytes;
  void* stream;
};

// The start of cudaFuncAttributes.
struct KernelAttributes {
  std::array<std::size_t, 3> memory_sizes{};
  int max_threads_per_block = 1024;
  int registers = 32;
  int ptx_version = 90;
  int binary_version = 90;
};

// Carries the <<<...>>> arguments from the call to the kernel's host function.
thread_local LaunchShape pushed_shape;

Status launch(Entry entry, void* stream) {
  return runtime_call(entry,
                      [&] { launch_kernel(working_stream(stream), settings().kernel_length); });
}

}  // namespace

extern "C" {

// These run in the constructors of every library with kernels, and must not start CUDA.
void* __cudaRegisterFatBinary(void* binary) {
  return binary;
}
void __cudaRegisterFatBinaryEnd() {}
void __cudaUnregisterFatBinary() {}
void __cudaRegisterFunction() {}
void __cudaRegisterVar() {}
char __cudaInitModule() {
  return 1;
}

Status __cudaGetKernel(const void** kernel, const void* function) {
  *kernel = function;
  return Status::success;
}

unsigned __cudaPushCallConfiguration(Dimensions grid, Dimensions block, std::size_t shared_bytes,
                                     void* stream) {
  pushed_shape = {grid, block, shared_bytes, stream};
  return 0;
}

Status __cudaPopCallConfiguration(Dimensions* grid, Dimensions* block, std::size_t* shared_bytes,
                                  void** stream) {
  *grid = pushed_shape.grid;
  *block = pushed_shape.block;
  *shared_bytes = pushed_shape.shared_bytes;
  *stream = pushed_shape.stream;
  return Status::success;
}

Status __cudaLaunchKernel(const void* /*kernel*/, Dimensions /*grid*/, Dimensions /*block*/,
                          void** /*arguments*/, std::size_t /*shared_bytes*/, void* stream) {
  return launch(GPUSIM_ENTRY, stream);
}

Status cudaLaunchKernel(const void* /*function*/, Dimensions /*grid*/, Dimensions /*block*/,
                        void** /*arguments*/, std::size_t /*shared_bytes*/, void* stream) {
  return launch(GPUSIM_ENTRY, stream);
}

Status cudaLaunchCooperativeKernel(const void* /*function*/, Dimensions /*grid*/,
                                   Dimensions /*block*/, void** /*arguments*/,
                                   std::size_t /*shared_bytes*/, void* stream) {
  return launch(GPUSIM_ENTRY, stream);
}

Status cudaLaunchKernelExC(const LaunchShape* shape, const void* /*function*/,
                           void** /*arguments*/) {
  return launch(GPUSIM_ENTRY, shape->stream);
}

Status cudaFuncGetAttributes(KernelAttributes* attributes, const void* /*function*/) {
  return runtime_call(GPUSIM_ENTRY, [&] { store(attributes, KernelAttributes{}); });
}

Status cudaFuncSetAttribute() {
  return runtime_call(GPUSIM_ENTRY, [] {});
}

Status cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks) {
  return runtime_call(GPUSIM_ENTRY, [&] { store(blocks, 2); });
}

Status cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks) {
  return runtime_call(GPUSIM_ENTRY, [&] { store(blocks, 2); });
}

Status cudaProfilerStart() {
  return runtime_call(GPUSIM_ENTRY, [] {});
}

Status cudaProfilerStop() {
  return runtime_call(GPUSIM_ENTRY, [] {});
}

}  // extern "C"
