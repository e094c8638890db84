#include "model/marks.h"

#include <array>
#include <cstddef>

namespace nccltap {
namespace {

struct Look {
  std::string_view name;
  std::uint32_t colour;
};

constexpr std::array<Look, 7> kLooks{{
    {"", 0xbab0ac},
    {"forward", 0x59a14f},
    {"backward", 0x4e79a7},
    {"optimizer", 0xf28e2b},
    {"communication", 0xe15759},
    {"memory", 0xb07aa1},
    {"data", 0xedc948},
}};

const Look& look_of(Category category) {
  const auto index = static_cast<std::size_t>(category);
  return kLooks[index < kLooks.size() ? index : 0];
}

}  // namespace

std::string_view name_of(Category category) {
  return look_of(category).name;
}

std::uint32_t colour_of(Category category) {
  return look_of(category).colour;
}

}  // namespace nccltap
