#pragma once

#include <cstddef>
#include <functional>

namespace nccltap::cli {

// Calls `work` with each index below `count`, on several threads, and so with only a few files open
// at once. If some calls throw, the others still run, and the first exception comes out of here.
void for_each_index(std::size_t count, const std::function<void(std::size_t)>& work);

}  // namespace nccltap::cli
