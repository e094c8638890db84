#include "exporters/text.h"

#include <cstddef>
#include <cstdint>

#include "model/numbers.h"

namespace nccltap {
namespace {

constexpr std::string_view kReplacement = "\xef\xbf\xbd";

// The length of the well-formed character that opens `bytes`, or 0.
std::size_t character_length(std::string_view bytes) {
  const auto lead = static_cast<std::uint8_t>(bytes.front());
  if (lead < 0x80) {
    return lead == 0 ? 0 : 1;
  }
  std::size_t length = 2;
  std::uint32_t least = 0x80;
  if (lead >= 0xf0) {
    length = 4;
    least = 0x10000;
  } else if (lead >= 0xe0) {
    length = 3;
    least = 0x800;
  }
  if (lead < 0xc0 || lead >= 0xf8 || bytes.size() < length) {
    return 0;
  }
  std::uint32_t code = lead & (0x7fU >> length);
  for (const char next : bytes.substr(1, length - 1)) {
    const auto byte = static_cast<std::uint8_t>(next);
    if ((byte & 0xc0) != 0x80) {
      return 0;
    }
    code = (code << 6) | (byte & 0x3fU);
  }
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  return code < least || code > 0x10ffff || is_surrogate ? 0 : length;
}

bool looks_like_formula(std::string_view text) {
  const std::size_t first = text.find_first_not_of('\'');
  return first != std::string_view::npos &&
         std::string_view("=+-@\t\r").find(text[first]) != std::string_view::npos;
}

}  // namespace

std::string valid_utf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const std::size_t length = character_length(bytes);
    text += length == 0 ? kReplacement : bytes.substr(0, length);
    bytes.remove_prefix(length == 0 ? 1 : length);
  }
  return text;
}

std::string csv_field(std::string_view bytes) {
  std::string text = valid_utf8(bytes);
  if (looks_like_formula(text)) {
    text.insert(text.begin(), '\'');
  }
  // Spreadsheets in some locales split at semicolons and tabs too.
  if (text.find_first_of(",\"\r\n;\t") == std::string::npos) {
    return text;
  }
  std::string quoted = "\"";
  for (const char letter : text) {
    quoted.append(letter == '"' ? 2 : 1, letter);
  }
  return quoted += '"';
}

std::string json_string(std::string_view bytes) {
  std::string quoted = "\"";
  for (const char letter : valid_utf8(bytes)) {
    const auto code = static_cast<std::uint8_t>(letter);
    if (code < 0x20) {
      quoted += code < 0x10 ? "\\u000" : "\\u00";
      quoted += to_hex(code);
      continue;
    }
    if (letter == '"' || letter == '\\') {
      quoted += '\\';
    }
    quoted += letter;
  }
  return quoted += '"';
}

}  // namespace nccltap
