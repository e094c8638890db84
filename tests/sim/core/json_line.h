#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/clock.h"

namespace gpusim {

// Builds one line of the log.
class JsonLine {
 public:
  explicit JsonLine(std::string_view type);

  // Empty text is written as null.
  JsonLine& text(std::string_view key, std::string_view value);
  JsonLine& number(std::string_view key, std::optional<std::int64_t> value);
  JsonLine& unsigned_number(std::string_view key, std::uint64_t value);
  JsonLine& flag(std::string_view key, bool value);
  // Writes the process's Unix time, or null for kNever. Needs the lock.
  JsonLine& time(std::string_view key, Time value);

  std::string finish() const { return line_ + "}\n"; }

 private:
  JsonLine& raw(std::string_view key, std::string_view json);

  std::string line_;
};

// The 16 hex digits of a communicator's identity.
std::string hex(std::uint64_t value);

}  // namespace gpusim
