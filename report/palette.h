#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace nccltap::report {

enum class Style : std::uint8_t { heading, faint, good, costly, failed, work, wait, transfer };

// Colours for a terminal, or by default none.
struct Palette {
  bool is_coloured = false;

  // The text must be printable and laid out already. Each line is coloured on its own.
  [[nodiscard]] std::string operator()(Style style, std::string_view text) const;
};

}  // namespace nccltap::report
