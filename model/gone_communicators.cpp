#include "model/gone_communicators.h"

#include <algorithm>
#include <cstddef>
#include <string>

#include "model/numbers.h"

namespace nccltap {

std::vector<bool> find_long_gone(const Process& process) {
  // More than a rank of any parallel layout has at once.
  constexpr std::ptrdiff_t kFew = 64;
  const std::ptrdiff_t all =
      std::ranges::count(process.communicators, true, &Communicator::has_ended);
  std::vector<bool> is_long_gone;
  std::ptrdiff_t ended = 0;
  for (const Communicator& comm : process.communicators) {
    ended += comm.has_ended ? 1 : 0;
    is_long_gone.push_back(comm.has_ended && ended > kFew && ended <= all - kFew);
  }
  return is_long_gone;
}

std::optional<CommId> parent_named_in(std::string_view info) {
  constexpr std::string_view kLabel = "parent=";
  const std::size_t label = info.find(kLabel);
  if (label == std::string_view::npos) {
    return std::nullopt;
  }
  const std::string_view rest = info.substr(label + kLabel.size());
  return parse_comm(rest.substr(0, rest.find(' ')));
}

Fact fact_of(const ForgottenSplits& splits) {
  return {.name = std::string(kForgottenSplits),
          .value = std::to_string(splits.count) + " parent=" + name_of_comm(splits.parent)};
}

std::optional<ForgottenSplits> forgotten_splits_in(const Fact& known) {
  if (known.name != kForgottenSplits) {
    return std::nullopt;
  }
  const std::string_view value = known.value;
  const std::optional<int> count = parse_integer<int>(value.substr(0, value.find(' ')));
  const std::optional<CommId> parent = parent_named_in(value);
  return count && parent ? std::optional(ForgottenSplits{*parent, *count}) : std::nullopt;
}

}  // namespace nccltap
