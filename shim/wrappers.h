#pragma once

#include "shim/api.h"
#include "shim/routes.h"

namespace nccltap::shim {

// A function with that call's signature, which traces it and goes on by this route.
[[nodiscard]] void* wrapper_for(const Route& route, Api api);

}  // namespace nccltap::shim
