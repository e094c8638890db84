#pragma once

#include <string_view>

// A device's reset and a context's destruction free our events, so the timer must let go first.
namespace nccltap::shim {

// Whether dlsym should answer with `hook_context_end` for this name.
[[nodiscard]] bool can_end_context(std::string_view name);
// A function that does what `function` does. Where we cannot make one, `function` itself.
[[nodiscard]] void* hook_context_end(std::string_view name, void* function);

}  // namespace nccltap::shim
