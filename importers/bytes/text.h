#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

// Text helpers that do not depend on the locale.
namespace nccltap::importers {

inline constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

[[nodiscard]] constexpr bool is_digit(char letter) {
  return letter >= '0' && letter <= '9';
}

[[nodiscard]] constexpr bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// Removes the prefix, and says whether it was there.
constexpr bool consume(std::string_view& text, std::string_view prefix) {
  const bool found = text.starts_with(prefix);
  text.remove_prefix(found ? prefix.size() : 0);
  return found;
}

// Removes and returns the text up to the delimiter, which is removed too.
constexpr std::string_view take_until(std::string_view& text, char delimiter) {
  const std::string_view taken = text.substr(0, text.find(delimiter));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

[[nodiscard]] constexpr std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\xc2\xa0";
  // Excel on Windows writes a no-break space as this byte, with which some UTF-8 letters end too.
  constexpr char kLegacySpace = '\xa0';
  const auto is_blank = [](char letter) {
    return letter == ' ' || (letter >= '\t' && letter <= '\r') || letter == kLegacySpace;
  };
  while (!text.empty() && (is_blank(text.front()) || text.starts_with(kNoBreakSpace))) {
    text.remove_prefix(is_blank(text.front()) ? 1 : kNoBreakSpace.size());
  }
  // The first byte is no blank now.
  while (!text.empty() && is_blank(text.back())) {
    if (text.ends_with(kNoBreakSpace)) {
      text.remove_suffix(kNoBreakSpace.size());
    } else if (text.back() != kLegacySpace) {
      text.remove_suffix(1);
    } else if (const std::size_t last = text.find_last_not_of(kLegacySpace);
               static_cast<unsigned char>(text[last]) < 0x80) {
      text = text.substr(0, last + 1);
    } else {
      break;
    }
  }
  return text;
}

// Its letters in lower case, and its digits: `GPU Dur (ns)` and `gpu_dur_ns` are the same.
[[nodiscard]] inline std::string folded(std::string_view text) {
  std::string letters;
  for (const char letter : text) {
    if (letter >= 'A' && letter <= 'Z') {
      letters += static_cast<char>(letter - 'A' + 'a');
    } else if (is_digit(letter) || (letter >= 'a' && letter <= 'z')) {
      letters += letter;
    }
  }
  return letters;
}

// A piece of the input for a message: short, and harmless on a terminal.
[[nodiscard]] inline std::string excerpt(std::string_view text) {
  constexpr std::size_t kLongest = 60;
  std::string shown = "\"";
  for (const char letter : text.substr(0, kLongest)) {
    shown += letter >= ' ' && letter <= '~' ? letter : '?';
  }
  return shown + (text.size() > kLongest ? "...\"" : "\"");
}

}  // namespace nccltap::importers
