#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "journal/live/row_choice.h"
#include "journal/records.h"
#include "journal/segments.h"

namespace nccltap::journal {

struct Abridged {
  // A whole segment.
  std::string bytes;
  // Of the calls in it, sorted.
  std::vector<std::int64_t> ids;
  std::set<Field> comm_indices;
  bool left_calls_out = false;
};

// Copies the records of the kept calls, and of the other members of their groups, out of a segment
// of calls.
[[nodiscard]] Abridged abridge(const Segment& calls, const KeptCalls& kept);

}  // namespace nccltap::journal
