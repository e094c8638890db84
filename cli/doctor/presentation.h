#pragma once

#include <string>

#include "cli/doctor/check.h"
#include "cli/doctor/measurements.h"

namespace nccltap::doctor {

struct Diagnosis {
  Site site;
  Checks checks;

  [[nodiscard]] int count(Outcome outcome) const;
};

[[nodiscard]] std::string text_of(const Diagnosis& diagnosis);
[[nodiscard]] std::string json_of(const Diagnosis& diagnosis);

}  // namespace nccltap::doctor
