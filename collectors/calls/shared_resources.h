#pragma once

#include <cstdint>

#include "collectors/calls/nccl_abi.h"

namespace nccltap {

// With splitShare or shrinkShare, a child uses its parent's resources, and so its abort flag.
struct SharedResources {
  bool with_splits = false;
  bool with_shrinks = false;
  // The CommState::index of the ancestor that made them, or 0 if they are its own.
  std::uint32_t owner = 0;
};

// What a communicator with this configuration gives its children. Without one, it does as its
// parent.
[[nodiscard]] SharedResources sharing_of(const nccl::Config* config, const SharedResources& parent);

}  // namespace nccltap
