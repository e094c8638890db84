#pragma once

#include <string>

#include "system/words.h"

// Why a job can end with no NCCL call on record.
namespace nccltap {

// The usual reasons, as an indented list under a heading.
[[nodiscard]] std::string likely_reasons_for_no_calls();

// What the command's own files show, a sentence each. Nothing is run.
[[nodiscard]] Words visible_reasons_for_no_calls(const Words& command);

}  // namespace nccltap
