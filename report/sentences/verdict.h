#pragma once

#include <cstdint>
#include <string>

#include "analysis/result.h"

namespace nccltap::report {

struct Verdict {
  enum class Tone : std::uint8_t { good, unsure, costly, failed };

  Tone tone = Tone::unsure;
  // One sentence: what is wrong, and what it costs.
  std::string headline;
  // How the job ended and what the record lacks, where that matters. Each sentence follows a space.
  std::string rest;

  [[nodiscard]] std::string text() const { return headline + rest; }
};

[[nodiscard]] Verdict verdict_of(const analysis::Result& result);

}  // namespace nccltap::report
