#include "model/comm_name.h"

#include <cstddef>

#include "model/vocabulary.h"

namespace nccltap {
namespace {

// PyTorch names a group by a counter or a hash, and a split by its parent's name and its ranks.
bool is_generated(std::string_view name) {
  constexpr std::size_t kShortestHash = 16;
  const auto has_only = [name](std::string_view letters) {
    return name.find_first_not_of(letters) == std::string_view::npos;
  };
  return has_only("0123456789") || (name.size() >= kShortestHash && has_only("0123456789abcdef"));
}

}  // namespace

std::string own_name_in(std::string_view name) {
  constexpr std::string_view kOfMesh = "mesh_";
  // Its description comes first: before a colon for NCCL, and before a space from our importers.
  for (std::size_t end = name.find_first_of(": "); end != std::string_view::npos;
       end = name.find_first_of(": ", end + 1)) {
    const std::string_view rest = name.substr(end + 1);
    if (is_generated(rest.substr(0, rest.find(':')))) {
      name = name.substr(0, end);
      break;
    }
  }
  name.remove_prefix(name.starts_with(kOfMesh) ? kOfMesh.size() : 0);
  const bool is_pytorchs = is_generated(name) || name.ends_with(":split") ||
                           is_any_of(name, "default_pg", "default", "undefined");
  return std::string(is_pytorchs ? "" : name);
}

}  // namespace nccltap
