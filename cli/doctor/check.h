#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace nccltap::doctor {

enum class Outcome : std::uint8_t { pass, note, warn, fail, not_checked };

struct Check {
  // `driver`, `events.cost` and so on.
  std::string name;
  Outcome outcome = Outcome::not_checked;
  // What was found, or why nothing could be.
  std::string detail;
  std::vector<std::pair<std::string, std::int64_t>> figures;
};

using Checks = std::vector<Check>;

}  // namespace nccltap::doctor
