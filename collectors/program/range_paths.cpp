#include "collectors/program/range_paths.h"

#include "journal/records.h"

namespace nccltap {
namespace {

// Names that hold a counter never repeat. Beyond this many paths they all become one, and the
// ranges inside them get the remaining numbers.
constexpr std::size_t kMostNamed = journal::Path::kMost / 2;
constexpr std::string_view kOverflowName = "(other)";

}  // namespace

const RangePaths::Path* RangePaths::find(Index parent, std::string_view name) const {
  const auto found = by_name_.find({parent, name});
  return found != by_name_.end() ? found->second : nullptr;
}

const RangePaths::Path* RangePaths::find_or_add(const Path* parent, std::string_view name,
                                                Category category) {
  static const Path kRoot;
  const Path& outer = parent != nullptr ? *parent : kRoot;
  const Path* known = find(outer.index, name);
  const bool overflows = paths_.size() >= kMostNamed && !outer.is_overflow;
  if (known == nullptr && overflows) {
    name = kOverflowName;
    category = Category::none;
    known = find(outer.index, name);
  }
  if (known != nullptr || paths_.size() == journal::Path::kMost) {
    return known;
  }
  const Path& path =
      paths_.emplace_back(Path{.index = static_cast<Index>(paths_.size() + 1),
                               .parent = outer.index,
                               .category = category != Category::none ? category : outer.category,
                               .name = std::string(name),
                               .is_overflow = overflows || outer.is_overflow});
  by_name_[{outer.index, path.name}] = &path;
  return &path;
}

std::vector<const RangePaths::Path*> RangePaths::take_new() {
  std::vector<const Path*> added;
  for (; taken_ < paths_.size(); ++taken_) {
    added.push_back(&paths_[taken_]);
  }
  return added;
}

}  // namespace nccltap
