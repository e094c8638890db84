#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace nccltap::shim {

// Where one shared object's calls to the CUDA or HIP runtime go on to.
struct RuntimeCaller {
  static constexpr std::size_t kMostFunctions = 80;

  [[nodiscard]] bool covers(const void* address) const {
    const std::uintptr_t length = size.load(std::memory_order_acquire);
    return reinterpret_cast<std::uintptr_t>(address) - start.load(std::memory_order_relaxed) <
           length;
  }

  // 0 while the place is free.
  std::atomic<std::uintptr_t> start{0};
  // 0 until it is ready.
  std::atomic<std::uintptr_t> size{0};
  // RCCL calls HIP as the job does, and for a non-blocking communicator on a thread of its own.
  std::atomic<bool> is_nccl{false};
  // Each is looked up when it is first called.
  std::array<std::atomic<void*>, kMostFunctions> functions{};
};

// Null if no runtime has it. Takes no lock the second time, and leaves the caller with this thread.
[[nodiscard]] void* route_runtime_call(const void* caller, std::size_t index,
                                       const char* name) noexcept;

}  // namespace nccltap::shim
