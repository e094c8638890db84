#pragma once

#include <string>
#include <string_view>

// Names come from the job and may hold any bytes.
namespace nccltap {

inline constexpr int kBandwidthDigits = 6;

// One RFC 4180 field, which a spreadsheet will not take for a formula: a text that begins with
// = + - @, a tab or a return, after any apostrophes, gets one more apostrophe.
[[nodiscard]] std::string csv_field(std::string_view bytes);

// With its quotes.
[[nodiscard]] std::string json_string(std::string_view bytes);

}  // namespace nccltap
