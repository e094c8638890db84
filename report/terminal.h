#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Text that is safe to show, and its layout in a fixed-width font.
namespace nccltap::report {

inline constexpr std::size_t kPageWidth = 110;

// Valid UTF-8 that cannot steer a terminal: the bytes of control characters, of marks that reverse
// the writing direction, and of anything malformed become `\x1b` and the like.
[[nodiscard]] std::string printable(std::string_view text);

// These take printable text, and count characters.
[[nodiscard]] std::size_t width_of(std::string_view text);
[[nodiscard]] std::string shortened(std::string_view text, std::size_t width);
[[nodiscard]] std::string shortened_at_start(std::string_view text, std::size_t width);

// Makes the text printable and breaks it between words. The first line begins with `lead`, and the
// others with as many spaces. Ends in a newline.
[[nodiscard]] std::string paragraph(std::string_view text, std::string_view lead = {});

}  // namespace nccltap::report
