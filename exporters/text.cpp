#include "exporters/text.h"

#include <cstddef>
#include <cstdint>

#include "model/numbers.h"
#include "model/utf8.h"

namespace nccltap {
namespace {

bool looks_like_formula(std::string_view text) {
  const std::size_t first = text.find_first_not_of('\'');
  return first != std::string_view::npos &&
         std::string_view("=+-@\t\r").find(text[first]) != std::string_view::npos;
}

}  // namespace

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
