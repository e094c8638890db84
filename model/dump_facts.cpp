#include "model/dump_facts.h"

#include <sstream>
#include <string>

namespace nccltap {

Fact fact_of(const UnmatchedSplits& splits) {
  return {std::string(fact::kUnmatchedSplits),
          name_of_comm(splits.comm) + ' ' + std::to_string(splits.seq) + ' ' +
              std::to_string(splits.sent) + ' ' + std::to_string(splits.expected)};
}

std::optional<UnmatchedSplits> unmatched_splits_in(const Fact& known) {
  if (known.name != fact::kUnmatchedSplits) {
    return std::nullopt;
  }
  std::istringstream words(known.value);
  std::string name;
  UnmatchedSplits splits;
  words >> name >> splits.seq >> splits.sent >> splits.expected;
  const std::optional<CommId> comm = parse_comm(name);
  if (!words || !comm || splits.sent < 0 || splits.expected < 0) {
    return std::nullopt;
  }
  splits.comm = *comm;
  return splits;
}

}  // namespace nccltap
