#include "core/json_line.h"

#include <array>
#include <cinttypes>
#include <cstdio>

namespace gpusim {

JsonLine::JsonLine(std::string_view type) : line_(R"({"type":")" + std::string(type) + '"') {}

JsonLine& JsonLine::text(std::string_view key, std::string_view value) {
  if (value.empty())
    return raw(key, "null");
  std::string quoted = "\"";
  for (const char character : value) {
    const auto byte = static_cast<unsigned char>(character);
    // Names may be any bytes. Writing each as a code point keeps the line valid UTF-8.
    if (byte < 0x20 || byte > 0x7e || character == '"' || character == '\\')
      quoted += "\\u" + hex(byte).substr(12);
    else
      quoted += character;
  }
  return raw(key, quoted + '"');
}

JsonLine& JsonLine::number(std::string_view key, std::optional<std::int64_t> value) {
  return raw(key, value ? std::to_string(*value) : "null");
}

JsonLine& JsonLine::unsigned_number(std::string_view key, std::uint64_t value) {
  return raw(key, std::to_string(value));
}

JsonLine& JsonLine::flag(std::string_view key, bool value) {
  return raw(key, value ? "true" : "false");
}

JsonLine& JsonLine::time(std::string_view key, Time value) {
  return value == kNever ? raw(key, "null") : number(key, unix_time(value));
}

JsonLine& JsonLine::raw(std::string_view key, std::string_view json) {
  line_.append(",\"").append(key).append("\":").append(json);
  return *this;
}

std::string hex(std::uint64_t value) {
  std::array<char, 17> digits{};
  std::snprintf(digits.data(), digits.size(), "%016" PRIx64, value);
  return digits.data();
}

}  // namespace gpusim
