#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "model/program_facts.h"
#include "symbols/symbol.h"

// Names the frames of recorded stacks, from the files that the job ran. Each file is read once.
namespace nccltap {

struct Symbolised {
  Symbols symbols;
  // The paths of the files that could not be used.
  std::set<std::string> unreadable;
  std::set<std::string> changed;
};

// Source lines take longer, so only the stacks in `with_lines` get them.
[[nodiscard]] Symbolised symbolise(const Stacks& stacks,
                                   const std::set<std::int64_t>& with_lines = {});

}  // namespace nccltap
