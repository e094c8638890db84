#include "analysis/health/meaning.h"

#include <algorithm>
#include <array>

namespace nccltap::analysis::health {
namespace {

struct KnownError {
  std::string_view name;
  Meaning meaning = Meaning::gpu_error;
  std::string_view title;
};

// By NVIDIA's Xid catalogue: a GPU is broken where that asks for a reset or a reboot. 109 is left
// out, as in NVIDIA's device plugin, since programs cause it too.
constexpr auto kKnownErrors = std::to_array<KnownError>({
    {"13", Meaning::program_fault, "an exception in a kernel"},
    {"31", Meaning::program_fault, "a page fault"},
    {"43", Meaning::program_fault, "a kernel was stopped for a fault"},
    {"45", Meaning::gpu_error, "clean-up after an error or a kill"},
    {"46", Meaning::broken_gpu, "a time-out"},
    {"48", Meaning::broken_gpu, "a double-bit ECC error"},
    {"62", Meaning::broken_gpu, "a microcontroller halted"},
    {"64", Meaning::broken_gpu, "bad memory could not be remapped"},
    {"74", Meaning::broken_gpu, "an NVLink error"},
    {"79", Meaning::broken_gpu, "fallen off the bus"},
    {"94", Meaning::gpu_error, "a contained error"},
    {"95", Meaning::broken_gpu, "an uncontained ECC error"},
    {"110", Meaning::broken_gpu, "a security fault"},
    {"119", Meaning::broken_gpu, "its firmware timed out"},
    {"120", Meaning::broken_gpu, "a firmware error"},
    {"136", Meaning::broken_gpu, "an NVLink failed to train"},
    {"140", Meaning::broken_gpu, "an unrecovered ECC error"},
    {"143", Meaning::broken_gpu, "it failed to start"},
    {"149", Meaning::broken_gpu, "an NVLink error"},
    {"150", Meaning::broken_gpu, "an NVLink error"},
    {"155", Meaning::broken_gpu, "an NVLink error"},
    {"156", Meaning::broken_gpu, "a part of it was retired"},
    {"158", Meaning::broken_gpu, "a fatal time-out"},
    {"CUDA_ERROR_ECC_UNCORRECTABLE", Meaning::broken_gpu},
    {"CUDA_ERROR_NVLINK_UNCORRECTABLE", Meaning::broken_gpu},
    {"hipErrorECCNotCorrectable", Meaning::broken_gpu},
    {"CUDA_ERROR_ASSERT", Meaning::program_fault},
    {"CUDA_ERROR_HARDWARE_STACK_ERROR", Meaning::program_fault},
    {"CUDA_ERROR_ILLEGAL_ADDRESS", Meaning::program_fault},
    {"CUDA_ERROR_ILLEGAL_INSTRUCTION", Meaning::program_fault},
    {"CUDA_ERROR_INVALID_ADDRESS_SPACE", Meaning::program_fault},
    {"CUDA_ERROR_INVALID_PC", Meaning::program_fault},
    {"CUDA_ERROR_MISALIGNED_ADDRESS", Meaning::program_fault},
    {"hipErrorAssert", Meaning::program_fault},
    {"hipErrorIllegalAddress", Meaning::program_fault},
});

KnownError error_named(std::string_view name) {
  const auto* const known = std::ranges::find(kKnownErrors, name, &KnownError::name);
  return known != kKnownErrors.end() ? *known : KnownError{};
}

}  // namespace

Meaning meaning_of(const HealthEvidence& evidence) {
  switch (evidence.sign) {
    case Sign::gpu_lost:
    case Sign::needs_reset:
    case Sign::ecc_errors:
      return Meaning::broken_gpu;
    case Sign::xid:
    case Sign::cuda_error:
      return error_named(evidence.part).meaning;
    case Sign::port_down:
      return Meaning::broken_port;
    case Sign::port_timeouts:
      return Meaning::timeouts;
    default:
      return is_slowdown(evidence.sign) ? Meaning::throttling : Meaning::link_errors;
  }
}

std::string_view title_of_xid(std::string_view number) {
  return error_named(number).title;
}

}  // namespace nccltap::analysis::health
