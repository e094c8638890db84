// Each of CUDA's rules fires when it is broken, and not when it is kept.
#include <atomic>

#include "fixtures.h"

namespace {

CUresult end_capture(CUstream stream) {
  CUgraph graph = nullptr;
  return cuStreamEndCapture(stream, &graph);
}

CUstream capturing_stream(CUstreamCaptureMode mode, unsigned flags = CU_STREAM_NON_BLOCKING) {
  CUstream stream = new_stream(flags);
  REQUIRE(cuStreamBeginCapture(stream, mode) == CUDA_SUCCESS);
  return stream;
}

template <typename Call>
CUresult on_another_thread(Call call) {
  CUresult result = CUDA_SUCCESS;
  std::thread([&] { result = call(); }).join();
  return result;
}

}  // namespace

TEST_CASE_METHOD(Gpu, "A query from another thread breaks a global capture") {
  CUevent unrelated = record(nullptr);
  CUstream stream = capturing_stream(CU_STREAM_CAPTURE_MODE_GLOBAL);
  expect_violation("unsafe_call_during_capture", 900,
                   [&] { return on_another_thread([&] { return cuEventQuery(unrelated); }); });
  CHECK(cuEventRecord(unrelated, stream) == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  CHECK(end_capture(stream) == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST_CASE_METHOD(Gpu, "A query in relaxed mode leaves a capture intact") {
  CUevent unrelated = record(nullptr);
  CUstream stream = capturing_stream(CU_STREAM_CAPTURE_MODE_GLOBAL);
  CHECK(on_another_thread([&] {
          CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
          cuThreadExchangeStreamCaptureMode(&mode);
          return cuEventQuery(unrelated);
        }) == CUDA_SUCCESS);
  CHECK(end_capture(stream) == CUDA_SUCCESS);
  CHECK(new_violations() == 0);
}

TEST_CASE_METHOD(Gpu, "A thread-local capture binds only its own thread") {
  CUevent unrelated = record(nullptr);
  CUstream stream = capturing_stream(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  CHECK(on_another_thread([&] { return cuEventQuery(unrelated); }) == CUDA_SUCCESS);
  CUdeviceptr memory = 0;
  expect_violation("unsafe_call_during_capture", 900, [&] { return cuMemAlloc(&memory, 1); });
  CHECK(end_capture(stream) == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST_CASE_METHOD(Gpu, "Some calls break a capture in every mode") {
  CUevent earlier = record(nullptr);
  CUstream stream = capturing_stream(CU_STREAM_CAPTURE_MODE_RELAXED, CU_STREAM_DEFAULT);
  SECTION("querying an event that it recorded") {
    expect_violation("captured_event", 907, [&] { return cuEventQuery(record(stream)); });
  }
  SECTION("waiting for its stream") {
    expect_violation("wait_for_capturing_stream", 900, [&] { return cuStreamSynchronize(stream); });
  }
  SECTION("waiting for its context") {
    expect_violation("wait_for_capturing_stream", 900, [] { return cuCtxSynchronize(); });
  }
  SECTION("using the legacy stream") {
    expect_violation("legacy_stream_during_capture", 906,
                     [&] { return cuEventRecord(earlier, nullptr); });
  }
  SECTION("depending on earlier work") {
    expect_violation("capture_isolation", 905,
                     [&] { return cuStreamWaitEvent(stream, earlier, 0); });
  }
  SECTION("depending on another capture") {
    CUstream other = capturing_stream(CU_STREAM_CAPTURE_MODE_RELAXED);
    expect_violation("capture_merge", 902,
                     [&] { return cuStreamWaitEvent(stream, record(other), 0); });
    end_capture(other);
  }
  SECTION("ending it in a stream that joined") {
    CUstream other = new_stream();
    cuStreamWaitEvent(other, record(stream), 0);
    expect_violation("capture_unmatched", 903, [&] { return end_capture(other); });
  }
  CHECK(end_capture(stream) == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST_CASE_METHOD(Gpu, "Asking about the legacy stream during a capture fails harmlessly") {
  CUstream stream = capturing_stream(CU_STREAM_CAPTURE_MODE_GLOBAL, CU_STREAM_DEFAULT);
  CUstreamCaptureStatus status{};
  CHECK(cuStreamIsCapturing(nullptr, &status) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  CHECK(end_capture(stream) == CUDA_SUCCESS);
  CHECK(new_violations() == 0);
}

TEST_CASE_METHOD(Gpu, "A capture must end joined, and on its own thread") {
  CUstream stream = capturing_stream(CU_STREAM_CAPTURE_MODE_GLOBAL);
  SECTION("a branch is left open") {
    CUstream branch = new_stream();
    cuStreamWaitEvent(branch, record(stream), 0);
    gpusim_launch_kernel(branch, 1);
    expect_violation("capture_unjoined", 904, [&] { return end_capture(stream); });
  }
  SECTION("another thread ends it") {
    expect_violation("capture_wrong_thread", 908,
                     [&] { return on_another_thread([&] { return end_capture(stream); }); });
    end_capture(stream);
  }
}

TEST_CASE_METHOD(Gpu, "An external record is for captures only") {
  expect_violation("external_flag_outside_capture", 401, [] {
    return cuEventRecordWithFlags(new_event(), new_stream(), CU_EVENT_RECORD_EXTERNAL);
  });
}

TEST_CASE_METHOD(Gpu, "An event belongs to the context that made it") {
  CUevent first = record(nullptr);
  cudaSetDevice(1);
  float milliseconds = 0;
  expect_violation("event_of_another_context", 400, [&] { return cuEventRecord(first, nullptr); });
  expect_violation("event_of_another_context", 400,
                   [&] { return cuEventElapsedTime(&milliseconds, first, record(nullptr)); });
}

TEST_CASE_METHOD(Gpu, "Elapsed time needs two timed events that have fired") {
  CUevent start = record(nullptr);
  float milliseconds = 0;
  const auto elapsed_until = [&](CUevent end) {
    return cuEventElapsedTime(&milliseconds, start, end);
  };
  CHECK(cuEventQuery(new_event()) == CUDA_SUCCESS);
  expect_violation("elapsed_time_of_unrecorded_event", 400,
                   [&] { return elapsed_until(new_event()); });
  expect_violation("elapsed_time_of_untimed_event", 400,
                   [&] { return elapsed_until(record(nullptr, CU_EVENT_DISABLE_TIMING)); });
  gpusim_launch_gate(nullptr);
  CHECK(elapsed_until(record(nullptr)) == CUDA_ERROR_NOT_READY);
}

TEST_CASE_METHOD(Gpu, "A reset ends everything in the context, and keeps its handle") {
  CUstream stream = new_stream();
  CUevent event = record(stream);
  CUcontext before = nullptr;
  unsigned long long id_before = 0;
  cuCtxGetCurrent(&before);
  cuCtxGetId(before, &id_before);
  cudaDeviceReset();
  expect_violation("invalid_event", 400, [&] { return cuEventQuery(event); });
  expect_violation("invalid_stream", 400, [&] { return cuStreamQuery(stream); });
  expect_violation("destroyed_context", 709, [&] { return cuEventCreate(&event, 0); });

  cudaFree(nullptr);
  unsigned long long id_after = 0;
  CHECK(cuCtxGetId(before, &id_after) == CUDA_SUCCESS);
  CHECK(id_after != id_before);
}

TEST_CASE_METHOD(Gpu, "Contexts are current on a thread only once it has asked") {
  CUevent event = nullptr;
  expect_violation("no_current_context", 201,
                   [&] { return on_another_thread([&] { return cuEventCreate(&event, 0); }); });
  expect_violation("unbalanced_release", 201, [] { return cuDevicePrimaryCtxRelease(0); });
  expect_violation("invalid_handle", 201,
                   [&] { return cuCtxSetCurrent(reinterpret_cast<CUcontext>(&event)); });
  const auto old_push =
      reinterpret_cast<decltype(&cuCtxPushCurrent)>(dlsym(RTLD_DEFAULT, "cuCtxPushCurrent"));
  expect_violation("legacy_symbol", 201, [&] { return old_push(nullptr); });
}

TEST_CASE_METHOD(Gpu, "A default stream belongs to whichever context is current") {
  CUstream first_devices = new_stream();
  CUcontext first = nullptr;
  CUcontext found = nullptr;
  cuCtxGetCurrent(&first);
  cudaSetDevice(1);
  cuStreamGetCtx(first_devices, &found);
  CHECK(found == first);
  cuStreamGetCtx(CU_STREAM_PER_THREAD, &found);
  CHECK(found != first);
}

TEST_CASE_METHOD(Gpu, "Calls are counted by name, file and thread") {
  const char* self = "gpusim_tests";
  const std::uint64_t records = gpusim_call_count("cuEventRecord", self, 0);
  const std::uint64_t timed = gpusim_timed_records(self);
  const std::uint64_t blocking = gpusim_blocking_calls(self);
  const std::uint64_t contexts = gpusim_contexts_created(self);

  CUevent event = record(nullptr);
  record(nullptr, CU_EVENT_DISABLE_TIMING);
  cuEventSynchronize(event);
  on_another_thread([&] { return cuEventSynchronize(event); });
  CUcontext context = nullptr;
  cuDevicePrimaryCtxRetain(&context, 2);

  CHECK(gpusim_call_count("cuEventRecord", self, 0) == records + 2);
  CHECK(gpusim_call_count("cuEventRecord", "another file", 0) == 0);
  CHECK(gpusim_call_count("cuEventRecord", self, -1) == 0);
  CHECK(gpusim_timed_records(self) == timed + 1);
  CHECK(gpusim_blocking_calls(self) == blocking + 1);
  CHECK(gpusim_contexts_created(self) == contexts + 1);
  cuDevicePrimaryCtxRelease(2);
}

TEST_CASE_METHOD(Gpu, "Driver faults act on the chosen file") {
  CUevent event = record(nullptr);
  SECTION("a sticky error") {
    const Setting fault("STICKY_ERROR", "object=gpusim_tests,code=719");
    CHECK(cuEventQuery(event) == CUDA_ERROR_LAUNCH_FAILED);
    gpusim_set("STICKY_ERROR", "object=another_file");
    CHECK(cuEventQuery(event) == CUDA_SUCCESS);
  }
  SECTION("no more events") {
    const Setting fault("FAIL_EVENT_CREATE", "on");
    CHECK(cuEventCreate(&event, 0) == CUDA_ERROR_OUT_OF_MEMORY);
  }
  SECTION("blocking until the fault is cleared") {
    const char* fault = GENERATE("BLOCK_QUERY", "BLOCK_ELAPSED");
    gpusim_set(fault, "object=gpusim_tests");
    std::atomic<bool> returned = false;
    std::thread blocked([&] {
      float milliseconds = 0;
      cuEventQuery(event);
      cuEventElapsedTime(&milliseconds, event, event);
      returned = true;
    });
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    CHECK_FALSE(returned);
    gpusim_set(fault, "off");
    blocked.join();
  }
}
