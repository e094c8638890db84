#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

// CUDA through the driver alone, which is opened at run time. Every failure throws. Nothing is
// released, since the probe ends when its experiments do.
namespace nccltap::probe {

// Opens the driver without starting it. 12040 is CUDA 12.4.
[[nodiscard]] int driver_version();

struct GpuDescription {
  std::string name;
  int major = 0;
  int minor = 0;
  std::size_t bytes = 0;
  std::string bus_id;
};

[[nodiscard]] std::vector<GpuDescription> describe_gpus();

// A GPU's primary context, which is the one that NCCL uses. Each function makes it current.
class Gpu {
 public:
  explicit Gpu(int ordinal);

  void make_current() const;
  [[nodiscard]] CUstream make_stream() const;
  [[nodiscard]] CUevent make_untimed_event() const;
  [[nodiscard]] void* upload(const std::vector<float>& values) const;
  [[nodiscard]] float first_value_of(const void* buffer) const;

  // A kernel of one thread, so that there is room for others beside it.
  void spin(CUstream stream, std::int64_t length_ns) const;
  void record(CUevent event, CUstream stream) const;
  void make_wait(CUstream stream, CUevent event) const;
  void synchronize(CUstream stream) const;

 private:
  CUcontext context_ = nullptr;
  CUfunction spin_ = nullptr;
};

}  // namespace nccltap::probe
