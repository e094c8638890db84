#pragma once

#include <cstdlib>
#include <string_view>

namespace gpusim {

// This process's entry in a variable that holds one value, or a list that RANK indexes.
// With a list, a process without a rank, such as a launcher, gets nothing.
inline std::string_view value_for_this_rank(const char* variable) {
  const char* text = std::getenv(variable);
  std::string_view list = text ? text : "";
  if (list.find(',') == std::string_view::npos)
    return list;
  const char* rank = std::getenv("RANK");
  if (!rank)
    return {};
  for (long skipped = std::strtol(rank, nullptr, 10); skipped > 0; --skipped) {
    const std::size_t comma = list.find(',');
    if (comma == std::string_view::npos)
      return {};
    list.remove_prefix(comma + 1);
  }
  return list.substr(0, list.find(','));
}

}  // namespace gpusim
