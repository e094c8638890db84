#pragma once

#include <optional>
#include <string>

// NCCL loads one profiler plugin. We take the slot only where the user has given it to no other.
namespace nccltap::shim {

// The user's choice, and where it was made.
[[nodiscard]] std::optional<std::string> other_profiler_plugin(const std::string& own_path);

// Whether NCCL will now load us.
[[nodiscard]] bool claim_plugin_slot(const std::string& own_path);

}  // namespace nccltap::shim
