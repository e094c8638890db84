#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <utility>

#include "collectors/gpu/driver.h"

// What the wrappers of the CUDA runtime's and driver's calls share, and those of HIP's.
namespace nccltap::shim {

// In the runtime and in the driver.
inline constexpr gpu::Result kUnknownCudaError = 999;

// Makes what dlsym hands out in place of a real function.
using MakeHook = void* (*)(void* real);

// Entries into `Body`, each for one real function: there are several versions and runtimes.
template <auto Body>
class Hooks;

template <typename Real, typename... Arguments, gpu::Result (*Body)(Real*, Arguments...)>
class Hooks<Body> {
 public:
  // Where there is none left, `real` itself.
  static void* around(void* real) { return around(real, std::make_index_sequence<kSlots>()); }

 private:
  static constexpr std::size_t kSlots = 8;

  template <std::size_t Slot>
  static gpu::Result enter(Arguments... arguments) {
    return Body(reinterpret_cast<Real*>(reals_[Slot].load()), arguments...);
  }

  template <std::size_t... Slots>
  static void* around(void* real, std::index_sequence<Slots...> /*slots*/) {
    const std::array entries{&enter<Slots>...};
    for (std::size_t slot = 0; slot < kSlots; ++slot) {
      void* known = nullptr;
      if (reals_[slot].compare_exchange_strong(known, real) || known == real) {
        return reinterpret_cast<void*>(entries[slot]);
      }
    }
    return real;
  }

  static inline constinit std::array<std::atomic<void*>, kSlots> reals_{};
};

// What the caller would have reached without our export, or null.
[[nodiscard]] void* find_cuda_function(const void* caller, const char* name) noexcept;

}  // namespace nccltap::shim
