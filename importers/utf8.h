#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace nccltap::importers {

void append_utf8(std::string& text, char32_t code);

// The length of the character of several bytes with which `text` begins. 0 if it is ill-formed.
[[nodiscard]] std::size_t utf8_length(std::string_view text);

[[nodiscard]] bool is_utf8(std::string_view text);

// Adds at most three bytes for each of `legacy`.
void append_windows_1252(std::string& text, std::string_view legacy);

}  // namespace nccltap::importers
