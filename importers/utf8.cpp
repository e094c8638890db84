#include "importers/utf8.h"

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

namespace nccltap::importers {

void append_utf8(std::string& text, char32_t code) {
  const auto put = [&](char32_t byte) { text += static_cast<char>(byte); };
  const auto put_six_bits = [&](int shift) { put(0x80 | ((code >> shift) & 0x3f)); };
  if (code < 0x80) {
    put(code);
    return;
  }
  if (code < 0x800) {
    put(0xc0 | (code >> 6));
  } else if (code < 0x10000) {
    put(0xe0 | (code >> 12));
    put_six_bits(6);
  } else {
    put(0xf0 | (code >> 18));
    put_six_bits(12);
    put_six_bits(6);
  }
  put_six_bits(0);
}

std::size_t utf8_length(std::string_view text) {
  const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(text[at]); };
  const auto length = static_cast<std::size_t>(std::countl_one(byte(0)));
  if (length < 2 || length > 4 || length > text.size()) {
    return 0;
  }
  char32_t code = byte(0) & (0x7fU >> length);
  for (std::size_t at = 1; at < length; ++at) {
    if (std::countl_one(byte(at)) != 1) {
      return 0;
    }
    code = (code << 6) | (byte(at) & 0x3fU);
  }
  constexpr std::array<char32_t, 5> kLeast{0, 0, 0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  return code >= kLeast[length] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

bool is_utf8(std::string_view text) {
  constexpr std::uint64_t kTopBits = 0x8080808080808080;
  while (!text.empty()) {
    std::uint64_t eight = kTopBits;
    if (text.size() >= sizeof eight) {
      std::memcpy(&eight, text.data(), sizeof eight);
    }
    std::size_t length = sizeof eight;
    if ((eight & kTopBits) != 0) {
      length = static_cast<unsigned char>(text.front()) < 0x80 ? 1 : utf8_length(text);
    }
    if (length == 0) {
      return false;
    }
    text.remove_prefix(length);
  }
  return true;
}

void append_windows_1252(std::string& text, std::string_view legacy) {
  // From 0x80 on. All other bytes are their own code points.
  constexpr std::u16string_view kUnlikeLatin1 =
      u"\u20ac\ufffd\u201a\u0192\u201e\u2026\u2020\u2021\u02c6\u2030\u0160"
      u"\u2039\u0152\ufffd\u017d\ufffd\ufffd\u2018\u2019\u201c\u201d\u2022"
      u"\u2013\u2014\u02dc\u2122\u0161\u203a\u0153\ufffd\u017e\u0178";
  for (const char letter : legacy) {
    const char32_t byte = static_cast<unsigned char>(letter);
    append_utf8(text, byte >= 0x80 && byte < 0xa0 ? kUnlikeLatin1[byte - 0x80] : byte);
  }
}

}  // namespace nccltap::importers
