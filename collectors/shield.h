#pragma once

#include <exception>

#include "collectors/log.h"

namespace nccltap {

// Runs something that allocates. Nothing of ours may be thrown into the job.
template <typename Action>
void shielded(Action&& action) noexcept {
  try {
    action();
  } catch (const std::exception& error) {
    log::fault("the trace may be incomplete after an internal error; the job is not affected");
    log::info(error.what());
  }
}

}  // namespace nccltap
