#include "report/palette.h"

#include <fmt/color.h>

#include <algorithm>

namespace nccltap::report {
namespace {

// The terminal's own colours, which its user has made readable on its background.
fmt::text_style text_style_of(Style style) {
  using Colour = fmt::terminal_color;
  switch (style) {
    case Style::heading:
      return fmt::emphasis::bold;
    case Style::faint:
      return fmt::emphasis::faint;
    case Style::good:
      return fmt::emphasis::bold | fg(Colour::green);
    case Style::costly:
      return fmt::emphasis::bold | fg(Colour::yellow);
    case Style::failed:
      return fmt::emphasis::bold | fg(Colour::red);
    case Style::work:
      return fg(Colour::green);
    case Style::wait:
      return fg(Colour::yellow);
    case Style::transfer:
      break;
  }
  return fg(Colour::blue);
}

}  // namespace

std::string Palette::operator()(Style style, std::string_view text) const {
  if (!is_coloured) {
    return std::string(text);
  }
  std::string coloured;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    coloured += line.empty() ? "" : fmt::format(text_style_of(style), "{}", line);
    coloured += text.substr(line.size(), 1);
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return coloured;
}

}  // namespace nccltap::report
