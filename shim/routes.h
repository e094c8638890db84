#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "collectors/calls/nccl_abi.h"
#include "shim/api.h"

// Where a wrapped call goes on to: the function that its caller would have reached without us.
namespace nccltap::shim {

struct Route {
  // A copy of NCCL has up to two: straight to it, and through any later preloads.
  static constexpr std::size_t kMost = 2 * nccl::Library::kMost;

  // Null where this NCCL lacks the function.
  std::array<void*, kWrappedNames.size()> functions{};
  // Null for a copy beyond those that we can trace.
  const nccl::Library* library = nullptr;
  std::size_t slot = 0;
};

// The route for all calls from one shared object.
struct CallerRoute {
  std::uintptr_t start = 0;
  std::uintptr_t size = 0;
  // Null where no NCCL is loaded.
  const Route* route = nullptr;
  // Once the object is closed, one that uses another NCCL may take its addresses.
  const std::atomic<bool>* is_loaded = nullptr;

  [[nodiscard]] bool covers(const void* address) const {
    return reinterpret_cast<std::uintptr_t>(address) - start < size &&
           is_loaded->load(std::memory_order_relaxed);
  }
};

// For a call that the dynamic linker bound to our export. Takes no lock the second time.
[[nodiscard]] CallerRoute route_for_caller(const void* caller, Api api) noexcept;
// Straight to the object that holds this function. Null if there are too many.
[[nodiscard]] const Route* route_for_object(const void* function);

[[nodiscard]] const Route& route_in_slot(std::size_t slot);
[[nodiscard]] const Route& route_to(const nccl::Library& library);

// If any object has been unloaded, looks all callers up afresh. For the calls that a new object
// begins with, which are rare.
void recheck_callers() noexcept;

// In the child of a fork, where another thread may have held the lock.
void reset_route_lock();

}  // namespace nccltap::shim
