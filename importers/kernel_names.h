#pragma once

#include <optional>
#include <string_view>

#include "model/vocabulary.h"

namespace nccltap::importers {

// Nothing if it is no kernel of NCCL's or RCCL's; Op::other if its name does not tell, and Op::send
// for the one kernel that serves all transfers. Its type, operator, algorithm and protocol are
// never taken from it: NCCL runs many of those through the kernel that is named for one.
[[nodiscard]] std::optional<Op> op_in_kernel_name(std::string_view signature);

}  // namespace nccltap::importers
