#pragma once

#include <string>
#include <string_view>

// Names come from the job and may hold any bytes.
namespace nccltap {

// With U+FFFD for each byte that is not part of well-formed UTF-8, and for NUL.
[[nodiscard]] std::string valid_utf8(std::string_view bytes);

// One RFC 4180 field, which a spreadsheet will not take for a formula: a text that begins with
// = + - @, a tab or a return, after any apostrophes, gets one more apostrophe.
[[nodiscard]] std::string csv_field(std::string_view bytes);

// With its quotes.
[[nodiscard]] std::string json_string(std::string_view bytes);

}  // namespace nccltap
