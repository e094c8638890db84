#pragma once

#include <cstdint>

namespace nccltap {

// AMD's counterpart of NVTX. Its ranges have a text, and no domain or payload.
struct Roctx {
  using FindSymbol = void* (*)(const char* name);

  // Empty unless the job runs under one of AMD's profilers. Loads nothing.
  [[nodiscard]] static Roctx under_profiler(FindSymbol find);

  [[nodiscard]] bool is_heard() const { return push != nullptr && pop != nullptr; }

  int (*push)(const char*) = nullptr;
  int (*pop)() = nullptr;
  std::uint64_t (*start)(const char*) = nullptr;
  void (*stop)(std::uint64_t) = nullptr;
};

}  // namespace nccltap
