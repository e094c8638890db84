#pragma once

#include <string>
#include <string_view>

#include "analysis/result.h"

namespace nccltap::report {

struct NoteText {
  // As the JSON names it.
  std::string_view kind;
  std::string text;
};

[[nodiscard]] NoteText text_of(const analysis::Note& note, const analysis::Result& result);

}  // namespace nccltap::report
