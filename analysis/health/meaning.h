#pragma once

#include <cstdint>
#include <string_view>

#include "analysis/health_evidence.h"

namespace nccltap::analysis::health {

// What a sign can show, the gravest first.
enum class Meaning : std::uint8_t {
  broken_gpu,
  broken_port,
  // A kernel did something that it must not.
  program_fault,
  // The GPU failed, for a reason that this does not tell.
  gpu_error,
  throttling,
  // A few are normal. Both ends of a bad link count them, so one host stands out only if it is the
  // end that many share.
  link_errors,
  // Only the sender counts them, and it is usually the receiver that has gone.
  timeouts,
};

[[nodiscard]] constexpr bool is_failed_kernel(Meaning meaning) {
  return meaning == Meaning::program_fault || meaning == Meaning::gpu_error;
}

[[nodiscard]] Meaning meaning_of(const HealthEvidence& evidence);

// A few words for an Xid, or nothing.
[[nodiscard]] std::string_view title_of_xid(std::string_view number);

}  // namespace nccltap::analysis::health
