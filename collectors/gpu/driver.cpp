#include "collectors/gpu/driver.h"

#include <algorithm>
#include <utility>

#include "collectors/gpu/driver_loading.h"

namespace nccltap::gpu {

namespace {

constexpr auto kLastingErrors = std::to_array<std::pair<Result, const char*>>({
    {214, "CUDA_ERROR_ECC_UNCORRECTABLE"},
    {220, "CUDA_ERROR_NVLINK_UNCORRECTABLE"},
    {226, "CUDA_ERROR_CONTAINED"},
    {700, "CUDA_ERROR_ILLEGAL_ADDRESS"},
    {702, "CUDA_ERROR_LAUNCH_TIMEOUT"},
    {710, "CUDA_ERROR_ASSERT"},
    {714, "CUDA_ERROR_HARDWARE_STACK_ERROR"},
    {715, "CUDA_ERROR_ILLEGAL_INSTRUCTION"},
    {716, "CUDA_ERROR_MISALIGNED_ADDRESS"},
    {717, "CUDA_ERROR_INVALID_ADDRESS_SPACE"},
    {718, "CUDA_ERROR_INVALID_PC"},
    {719, "CUDA_ERROR_LAUNCH_FAILED"},
});

const char* name_of_lasting(Result result) {
  const auto* const known =
      std::ranges::find(kLastingErrors, result, &std::pair<Result, const char*>::first);
  return known != kLastingErrors.end() ? known->second : nullptr;
}

}  // namespace

bool is_lasting(Result result) {
  return name_of_lasting(result) != nullptr;
}

std::string Driver::describe(Result result) const {
  const char* text = nullptr;
  if (error_name != nullptr && error_name(result, &text) == kSuccess && text != nullptr) {
    return text;
  }
  text = name_of_lasting(result);
  return text != nullptr ? text : name + (" error " + std::to_string(result));
}

const Driver* DriverSource::load() {
  const std::lock_guard lock(mutex_);
  if (!driver_ && why_not_.empty()) {
    driver_ = runtime_.hip != nullptr ? load_hip(runtime_, why_not_) : load_cuda(why_not_);
  }
  return driver_ ? &*driver_ : nullptr;
}

}  // namespace nccltap::gpu
