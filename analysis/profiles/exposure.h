#pragma once

#include <cstdint>
#include <vector>

#include "model/profile.h"

namespace nccltap::analysis {

// Time in NCCL kernels, and how much of it no other kernel of the process on that GPU covered.
// Copies hide nothing.
struct Exposure {
  std::int64_t kernel_ns = 0;
  std::int64_t exposed_ns = 0;
  // The same without what an NCCL kernel that started earlier also covers: the figures to sum.
  std::int64_t busy_once_ns = 0;
  std::int64_t exposed_once_ns = 0;

  void add(const Exposure& other);
};

// One for each of its NCCL kernels.
[[nodiscard]] std::vector<Exposure> measure_exposure(const Profile& profile);

}  // namespace nccltap::analysis
