#include "collectors/python/line_table.h"

#include <cstddef>

namespace nccltap::python {
namespace {

// Pairs of bytes and lines. In 3.9 the lines apply after those bytes, and in 3.10 to them.
std::int64_t lines_in_pairs(std::int64_t offset, std::string_view table, int minor) {
  constexpr std::int8_t kNoLine = -128;
  std::int64_t lines = 0;
  std::int64_t end = 0;
  for (std::size_t at = 0; at + 1 < table.size() && end <= offset; at += 2) {
    end += static_cast<std::uint8_t>(table[at]);
    const auto step = static_cast<std::int8_t>(table[at + 1]);
    const bool applies = minor == 9 ? end <= offset : step != kNoLine;
    lines += applies ? step : 0;
  }
  return lines;
}

// Six bits to a byte, the lowest first, and the sign in the lowest of all.
std::int64_t signed_number(std::string_view bytes) {
  constexpr unsigned kMore = 0x40;
  constexpr std::size_t kLongest = 6;
  std::int64_t value = 0;
  unsigned shift = 0;
  for (const char letter : bytes.substr(0, kLongest)) {
    const auto byte = static_cast<std::uint8_t>(letter);
    value |= std::int64_t{byte & (kMore - 1)} << shift;
    shift += 6;
    if ((byte & kMore) == 0) {
      break;
    }
  }
  return (value & 1) != 0 ? -(value >> 1) : value >> 1;
}

// Only an entry's first byte has the top bit. It gives the form, and how many instructions.
std::int64_t lines_in_locations(std::int64_t offset, std::string_view table) {
  constexpr int kOneLine = 10;
  constexpr int kNoColumns = 13;
  constexpr int kLong = 14;
  std::int64_t lines = 0;
  std::int64_t end = 0;
  for (std::size_t at = 0; at < table.size() && end <= offset; ++at) {
    const auto byte = static_cast<std::uint8_t>(table[at]);
    if (byte < 0x80) {
      continue;
    }
    end += std::int64_t{2} * ((byte & 7) + 1);
    const int form = (byte >> 3) & 0xf;
    if (form == kNoColumns || form == kLong) {
      lines += signed_number(table.substr(at + 1));
    } else if (form >= kOneLine && form < kNoColumns) {
      lines += form - kOneLine;
    }
  }
  return lines;
}

}  // namespace

std::int64_t lines_to(std::int64_t offset, std::string_view table, int minor) {
  return minor < 11 ? lines_in_pairs(offset, table, minor) : lines_in_locations(offset, table);
}

}  // namespace nccltap::python
