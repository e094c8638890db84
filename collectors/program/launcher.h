#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/global_rank.h"
#include "model/process.h"

// What the environment says about this process.
namespace nccltap {

// Empty where it is unset.
[[nodiscard]] std::string_view variable(const char* name);
[[nodiscard]] std::string host_name();

struct LauncherInfo {
  LauncherRank place;
  std::vector<Fact> facts;
};

// Read at the first NCCL call: Ray and mp.spawn set these variables after the process starts.
[[nodiscard]] LauncherInfo read_launcher();

}  // namespace nccltap
