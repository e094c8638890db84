#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "model/marks.h"

namespace nccltap {

// Gives each distinct path of nested ranges a number, from 1. Not thread-safe.
class RangePaths {
 public:
  using Index = std::uint16_t;

  struct Path {
    Index index = 0;
    Index parent = 0;
    Category category = Category::none;
    std::string name;
    // Its name, or an ancestor's, stands for many.
    bool is_overflow = false;
  };

  // Null once there are too many. A path keeps its first category, and its address.
  [[nodiscard]] const Path* find_or_add(const Path* parent, std::string_view name,
                                        Category category);
  // Those added since this was last asked.
  [[nodiscard]] std::vector<const Path*> take_new();

 private:
  [[nodiscard]] const Path* find(Index parent, std::string_view name) const;

  std::deque<Path> paths_;
  std::map<std::pair<Index, std::string_view>, const Path*> by_name_;
  std::size_t taken_ = 0;
};

}  // namespace nccltap
