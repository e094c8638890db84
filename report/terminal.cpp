#include "report/terminal.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "model/utf8.h"
#include "model/vocabulary.h"

namespace nccltap::report {
namespace {

bool steers_display(char32_t code) {
  const bool is_control = code < 0x20 || (code >= 0x7f && code <= 0x9f);
  const bool breaks_or_reverses = code >= 0x2028 && code <= 0x202e;
  const bool isolates = code >= 0x2066 && code <= 0x2069;
  return is_control || breaks_or_reverses || isolates;
}

// Up to the first space at which a line may end: a number stays with its unit.
std::string_view first_word(std::string_view text) {
  const std::string_view word = text.substr(0, text.find(' '));
  const std::string_view rest = text.substr(std::min(word.size() + 1, text.size()));
  const std::string_view unit = rest.substr(0, rest.find_first_of(" .,:;)"));
  const bool is_number = !word.empty() && word.back() >= '0' && word.back() <= '9';
  const bool has_unit =
      is_any_of(unit, "ns", "µs", "ms", "s", "min", "h", "B", "KiB", "MiB", "GiB", "TiB");
  return is_number && has_unit ? text.substr(0, text.find(' ', word.size() + 1)) : word;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string safe;
  while (!text.empty()) {
    const std::optional<Utf8Character> character = first_character(text);
    const std::size_t length =
        character && !steers_display(character->code) ? character->length : 0;
    if (length > 0) {
      safe += text.substr(0, length);
    } else {
      safe += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return safe;
}

std::size_t width_of(std::string_view text) {
  return text.size() - static_cast<std::size_t>(std::ranges::count_if(text, continues_character));
}

std::string shortened(std::string_view text, std::size_t width) {
  if (width_of(text) <= width) {
    return std::string(text);
  }
  std::size_t end = 0;
  for (std::size_t kept = 0; kept + 1 < width; ++kept) {
    do {
      ++end;
    } while (continues_character(text[end]));
  }
  return std::string(text.substr(0, end)) + "…";
}

std::string shortened_at_start(std::string_view text, std::size_t width) {
  if (width_of(text) <= width) {
    return std::string(text);
  }
  std::size_t start = text.size();
  for (std::size_t kept = 0; kept + 1 < width; ++kept) {
    do {
      --start;
    } while (continues_character(text[start]));
  }
  return "…" + std::string(text.substr(start));
}

std::string paragraph(std::string_view text, std::string_view lead) {
  const std::string safe = printable(text);
  const std::size_t indent = width_of(lead);
  std::string lines(lead);
  std::size_t column = indent;
  for (std::string_view rest = safe; !rest.empty();) {
    const std::string_view word = first_word(rest);
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
    if (column > indent && column + 1 + width_of(word) > kPageWidth) {
      lines += '\n' + std::string(indent, ' ');
      column = indent;
    } else if (column > indent) {
      lines += ' ';
      ++column;
    }
    lines += word;
    column += width_of(word);
  }
  return lines + '\n';
}

}  // namespace nccltap::report
