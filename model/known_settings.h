#pragma once

#include <string_view>

namespace nccltap {

// Whether NCCL, RCCL, PyTorch, CUDA, ROCm or nccltap reads this variable, as a setting that is no
// credential.
[[nodiscard]] bool is_known_setting(std::string_view name);

}  // namespace nccltap
