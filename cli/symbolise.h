#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "model/program_facts.h"
#include "report/report.h"

// Names the frames of recorded stacks, from the files that the job ran. Each file is read once.
namespace nccltap::cli {

struct Symbolised {
  report::Symbols symbols;
  // Which files could not be used, in sentences. Empty if all could.
  std::string problems;
};

// Source lines take longer, so only the stacks in `with_lines` get them.
[[nodiscard]] Symbolised symbolise(const Stacks& stacks,
                                   const std::set<std::int64_t>& with_lines = {});

// The stacks of findings get source lines. Problems become a note.
void symbolise(report::Report& report);

}  // namespace nccltap::cli
