#include "collectors/gpu/driver.h"

#include "collectors/gpu/driver_loading.h"

namespace nccltap::gpu {

std::string Driver::describe(Result result) const {
  const char* text = nullptr;
  if (error_name != nullptr && error_name(result, &text) == kSuccess && text != nullptr) {
    return text;
  }
  return name + (" error " + std::to_string(result));
}

const Driver* DriverSource::load() {
  const std::lock_guard lock(mutex_);
  if (!driver_ && why_not_.empty()) {
    driver_ = runtime_.hip != nullptr ? load_hip(runtime_, why_not_) : load_cuda(why_not_);
  }
  return driver_ ? &*driver_ : nullptr;
}

}  // namespace nccltap::gpu
