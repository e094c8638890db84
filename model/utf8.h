#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

// Names come from the job and may hold any bytes. The preloaded library writes them too, and takes
// no other library, so this is the one decoder for all of nccltap.
namespace nccltap {

struct Utf8Character {
  char32_t code = 0;
  std::size_t length = 1;
};

[[nodiscard]] constexpr bool continues_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xc0) == 0x80;
}

// Nothing if the text, which must not be empty, does not begin with a well-formed one.
[[nodiscard]] std::optional<Utf8Character> first_character(std::string_view text);

// Python keeps a byte that it could not decode as a surrogate. That becomes the byte again.
void append_utf8(std::string& text, char32_t code);

// With U+FFFD for each byte that is not part of a well-formed character, and for NUL.
[[nodiscard]] std::string valid_utf8(std::string_view bytes);

}  // namespace nccltap
