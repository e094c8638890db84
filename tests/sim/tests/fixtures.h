// Small owners of CUDA and NCCL objects, for the simulator's own tests.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <nccl.h>

#include <chrono>
#include <cstdint>
#include <thread>
#include <vector>

#include "catch_compat.h"
#include "gpusim.h"

constexpr std::int64_t kMillisecond = 1'000'000;

// Changes a setting until the end of the scope.
class Setting {
 public:
  Setting(const char* name, const char* value, const char* afterwards = "off")
      : name_(name), afterwards_(afterwards) {
    gpusim_set(name, value);
  }
  ~Setting() { gpusim_set(name_, afterwards_); }

 private:
  const char* name_;
  const char* afterwards_;
};

// Starts each test on a new context of device 0, and ends it with everything that it made.
class Gpu {
 public:
  Gpu() { REQUIRE(cudaSetDevice(0) == cudaSuccess); }
  ~Gpu() {
    for (int device = 3; device >= 0; --device) {
      cudaSetDevice(device);
      cudaDeviceReset();
    }
  }

  std::uint64_t new_violations() const { return gpusim_violations(nullptr) - violations_before_; }

 private:
  std::uint64_t violations_before_ = gpusim_violations(nullptr);
};

// Checks that the call returns `code`, and is reported as breaking `rule`.
template <typename Call>
void expect_violation(const char* rule, int code, Call call) {
  INFO(rule);
  const std::uint64_t before = gpusim_violations(rule);
  CHECK(static_cast<int>(call()) == code);
  CHECK(gpusim_violations(rule) == before + 1);
}

inline CUstream new_stream(unsigned flags = CU_STREAM_NON_BLOCKING) {
  CUstream stream = nullptr;
  REQUIRE(cuStreamCreate(&stream, flags) == CUDA_SUCCESS);
  return stream;
}

inline CUevent new_event(unsigned flags = CU_EVENT_DEFAULT) {
  CUevent event = nullptr;
  REQUIRE(cuEventCreate(&event, flags) == CUDA_SUCCESS);
  return event;
}

inline CUevent record(CUstream stream, unsigned flags = CU_EVENT_DEFAULT) {
  CUevent event = new_event(flags);
  REQUIRE(cuEventRecord(event, stream) == CUDA_SUCCESS);
  return event;
}

inline float elapsed_ms(CUevent start, CUevent end) {
  float milliseconds = 0;
  REQUIRE(cuEventSynchronize(start) == CUDA_SUCCESS);
  REQUIRE(cuEventSynchronize(end) == CUDA_SUCCESS);
  REQUIRE(cuEventElapsedTime(&milliseconds, start, end) == CUDA_SUCCESS);
  return milliseconds;
}

// The stream is held until everything is enqueued, so the host's speed does not matter.
template <typename Enqueue>
float gpu_ms(CUstream stream, Enqueue enqueue) {
  const int gate = gpusim_launch_gate(stream);
  CUevent start = record(stream);
  enqueue();
  CUevent end = record(stream);
  gpusim_open_gate(gate);
  return elapsed_ms(start, end);
}

template <typename Action>
double host_ms(Action action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

inline bool stays_pending(CUevent event) {
  std::this_thread::sleep_for(std::chrono::milliseconds(5));
  return cuEventQuery(event) == CUDA_ERROR_NOT_READY;
}

template <typename Enqueue>
cudaGraphExec_t capture(CUstream stream, Enqueue enqueue) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  REQUIRE(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) == cudaSuccess);
  enqueue();
  REQUIRE(cudaStreamEndCapture(stream, &graph) == cudaSuccess);
  REQUIRE(cudaGraphInstantiate(&executable, graph, 0) == cudaSuccess);
  return executable;
}

template <typename T>
T* on_device(const std::vector<T>& values) {
  void* memory = nullptr;
  REQUIRE(cudaMalloc(&memory, values.size() * sizeof(T)) == cudaSuccess);
  REQUIRE(cudaMemcpy(memory, values.data(), values.size() * sizeof(T), cudaMemcpyDefault) ==
          cudaSuccess);
  return static_cast<T*>(memory);
}

template <typename T>
std::vector<T> on_host(const T* memory, std::size_t count) {
  std::vector<T> values(count);
  REQUIRE(cudaMemcpy(values.data(), memory, count * sizeof(T), cudaMemcpyDefault) == cudaSuccess);
  return values;
}

// Calls a function that may be newer than nccl.h. The arguments must have its exact types.
template <typename... Arguments>
ncclResult_t call_by_name(const char* name, Arguments... arguments) {
  void* function = dlsym(RTLD_DEFAULT, name);
  REQUIRE(function != nullptr);
  return reinterpret_cast<ncclResult_t (*)(Arguments...)>(function)(arguments...);
}

// All ranks of one communicator, each on its own device.
class World {
 public:
  explicit World(int size) : comms_(size) {
    REQUIRE(ncclCommInitAll(comms_.data(), size, nullptr) == ncclSuccess);
  }
  ~World() {
    for (ncclComm_t comm : comms_)
      ncclCommAbort(comm);
  }

  ncclComm_t operator[](int rank) const { return comms_[rank]; }

  // Makes one call on each rank, in one group.
  template <typename Call>
  void each(Call call) const {
    ncclGroupStart();
    for (std::size_t rank = 0; rank < comms_.size(); ++rank) {
      cudaSetDevice(static_cast<int>(rank));
      call(static_cast<int>(rank), comms_[rank]);
    }
    cudaSetDevice(0);
    REQUIRE(ncclGroupEnd() == ncclSuccess);
  }

 private:
  std::vector<ncclComm_t> comms_;
};

inline ncclResult_t await(ncclComm_t comm) {
  ncclResult_t state = ncclInProgress;
  while (ncclCommGetAsyncError(comm, &state) == ncclSuccess && state == ncclInProgress)
    std::this_thread::yield();
  return state;
}

// Rank 0 of four, whose peers are imaginary.
class Rank {
 public:
  explicit Rank(int blocking = 1) {
    const Setting phantoms("PHANTOM_PEERS", "1", "0");
    ncclUniqueId id{};
    ncclGetUniqueId(&id);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = blocking;
    ncclCommInitRankConfig(&comm, 4, id, 0, &config);
    REQUIRE(await(comm) == ncclSuccess);
  }
  ~Rank() { ncclCommAbort(comm); }

  ncclResult_t all_reduce(CUstream stream, std::size_t count = 1) const {
    return ncclAllReduce(nullptr, nullptr, count, ncclFloat, ncclSum, comm, stream);
  }

  void destroy() {
    REQUIRE(ncclCommDestroy(comm) == ncclSuccess);
    comm = nullptr;
  }

  ncclComm_t comm = nullptr;
};
