#include "model/utf8.h"

#include <array>
#include <bit>

namespace nccltap {

std::optional<Utf8Character> first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length == 0) {
    return Utf8Character{.code = lead};
  }
  if (length == 1 || length > 4 || length > text.size()) {
    return std::nullopt;
  }
  char32_t code = lead & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if (!continues_character(byte)) {
      return std::nullopt;
    }
    code = (code << 6) | (static_cast<unsigned char>(byte) & 0x3f);
  }
  constexpr std::array<char32_t, 5> kLeastOfLength{0, 0, 0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  if (code < kLeastOfLength[length] || code > 0x10ffff || is_surrogate) {
    return std::nullopt;
  }
  return Utf8Character{.code = code, .length = length};
}

void append_utf8(std::string& text, char32_t code) {
  if (code < 0x80 || (code >= 0xdc80 && code <= 0xdcff)) {
    text += static_cast<char>(code);
    return;
  }
  const unsigned more = 1U + (code >= 0x800 ? 1U : 0U) + (code >= 0x10000 ? 1U : 0U);
  text += static_cast<char>((0xff80U >> more) | (code >> (6 * more)));
  for (unsigned left = more; left > 0; --left) {
    text += static_cast<char>(0x80 | ((code >> (6 * (left - 1))) & 0x3f));
  }
}

std::string valid_utf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const Utf8Character character = first_character(bytes).value_or(Utf8Character());
    text += character.code == 0 ? "\xef\xbf\xbd" : bytes.substr(0, character.length);
    bytes.remove_prefix(character.length);
  }
  return text;
}

}  // namespace nccltap
