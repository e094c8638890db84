#pragma once

#include <string>
#include <string_view>

namespace nccltap {

// What the job calls a communicator, without what PyTorch adds: `tp` for `mesh_tp:3`. Empty if that
// leaves nothing of the job's.
[[nodiscard]] std::string own_name_in(std::string_view name);

}  // namespace nccltap
