// Streams order their work as CUDA's do, and events measure it.
#include <array>

#include "fixtures.h"

namespace {

constexpr const char* kSpinPtx = R"(
.version 6.0
.target sm_50
.address_size 64
.visible .entry spin(.param .u64 nanoseconds) {
  .reg .pred %p;
  .reg .u64 %end, %now;
  ld.param.u64 %end, [nanoseconds];
  mov.u64 %now, %globaltimer;
  add.u64 %end, %end, %now;
again:
  mov.u64 %now, %globaltimer;
  setp.lt.u64 %p, %now, %end;
  @%p bra again;
  ret;
}
.visible .entry nothing() { ret; }
)";

float kernel_ms(std::int64_t length) {
  return gpu_ms(nullptr, [&] { gpusim_launch_kernel(nullptr, length); });
}

}  // namespace

TEST_CASE_METHOD(Gpu, "Events measure a kernel on the GPU's clock") {
  CHECK(kernel_ms(2 * kMillisecond) == Approx(2));
  SECTION("which can drift") {
    const Setting drift("DRIFT_PPM", "1000", "0");
    CHECK(kernel_ms(2 * kMillisecond) == Approx(2.002));
  }
  SECTION("or be wrong") {
    const Setting wrong("ELAPSED_FACTOR", "1.5", "1");
    CHECK(kernel_ms(2 * kMillisecond) == Approx(3));
  }
}

TEST_CASE_METHOD(Gpu, "An event does not fire before its time") {
  CHECK(host_ms([] {
          gpusim_launch_kernel(nullptr, 10 * kMillisecond);
          CUevent end = record(nullptr);
          while (cuEventQuery(end) == CUDA_ERROR_NOT_READY)
            std::this_thread::yield();
        }) >= 10);
}

TEST_CASE_METHOD(Gpu, "Records can cost host time") {
  const Setting cost("TIMED_RECORD_US", "3000", "0");
  CHECK(host_ms([] { record(nullptr); }) >= 3);
}

TEST_CASE_METHOD(Gpu, "The legacy stream and blocking streams wait for each other") {
  CUstream blocking = GENERATE(true, false) ? new_stream(CU_STREAM_DEFAULT) : CU_STREAM_PER_THREAD;
  const bool legacy_first = GENERATE(true, false);
  const int gate = gpusim_launch_gate(legacy_first ? nullptr : blocking);
  CUevent waiting = record(legacy_first ? blocking : nullptr);
  CHECK(stays_pending(waiting));
  CHECK_FALSE(stays_pending(record(new_stream())));
  gpusim_open_gate(gate);
  CHECK_FALSE(stays_pending(waiting));
}

TEST_CASE_METHOD(Gpu, "In a shared hardware queue a timed event destroys overlap") {
  const Setting one_queue("HW_QUEUES", "1", "0");
  CUstream communication = new_stream();
  CUstream compute = new_stream();
  gpusim_launch_gate(communication);
  record(communication, CU_EVENT_DISABLE_TIMING);
  gpusim_launch_kernel(compute, 1);
  CHECK_FALSE(stays_pending(record(compute)));

  record(communication);
  CHECK(stays_pending(record(compute)));
}

TEST_CASE_METHOD(Gpu, "A graph replays its branches side by side") {
  CUstream stream = new_stream();
  CUstream branch = new_stream();
  CUevent inside = new_event();
  cudaGraphExec_t graph = capture(stream, [&] {
    cuStreamWaitEvent(branch, record(stream), 0);
    gpusim_launch_kernel(branch, 3 * kMillisecond);
    gpusim_launch_kernel(stream, kMillisecond);
    cuEventRecordWithFlags(inside, stream, CU_EVENT_RECORD_EXTERNAL);
    cuStreamWaitEvent(stream, record(branch), 0);
  });
  CUevent end = nullptr;
  CHECK(gpu_ms(stream, [&] {
          cudaGraphLaunch(graph, stream);
          cudaGraphLaunch(graph, stream);
          end = record(stream);
        }) == Approx(6));
  CHECK(elapsed_ms(inside, end) == Approx(2));
  CHECK(new_violations() == 0);
}

TEST_CASE_METHOD(Gpu, "A PTX kernel that spins on the timer takes as long as it is told") {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  std::uint64_t nanoseconds = 4 * kMillisecond;
  std::array<void*, 1> arguments{&nanoseconds};
  const auto launch = [&] {
    return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments.data(), nullptr);
  };
  CHECK(cuModuleLoadData(&module, "not PTX") == CUDA_ERROR_INVALID_PTX);
  REQUIRE(cuModuleLoadData(&module, kSpinPtx) == CUDA_SUCCESS);
  CHECK(cuModuleGetFunction(&function, module, "spi") == CUDA_ERROR_NOT_FOUND);
  cuModuleGetFunction(&function, module, "spin");
  CHECK(gpu_ms(nullptr, launch) == Approx(4));
  cuModuleGetFunction(&function, module, "nothing");
  CHECK(gpu_ms(nullptr, launch) == Approx(0.005));

  cudaSetDevice(1);
  expect_violation("kernel_of_another_context", 400, launch);
  CHECK(cuModuleUnload(module) == CUDA_SUCCESS);
}

TEST_CASE_METHOD(Gpu, "A destroyed stream's handle can come back") {
  const Setting reuse("REUSE_HANDLES", "1", "0");
  CUstream first = new_stream();
  cuStreamDestroy(first);
  CHECK(new_stream() == first);
}
