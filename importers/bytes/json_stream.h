#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "importers/bytes/byte_stream.h"

namespace nccltap::importers {

// Receives a JSON document piece by piece. The texts live until the call returns.
class JsonHandler {
 public:
  enum class Container : std::uint8_t { object, array };

  JsonHandler() = default;
  JsonHandler(const JsonHandler&) = delete;
  JsonHandler& operator=(const JsonHandler&) = delete;
  virtual ~JsonHandler() = default;

  virtual void open(Container container) = 0;
  virtual void close() = 0;
  virtual void key(std::string_view name) = 0;
  virtual void null() = 0;
  // Booleans come as 0 and 1.
  virtual void integer(std::int64_t value) = 0;
  // With its spelling, since a double cannot hold a timestamp's nanoseconds.
  virtual void real(double value, std::string_view spelling) = 0;
  virtual void text(std::string_view value) = 0;
};

// Holds one token at a time, whatever the document's size. Throws InputError for anything that is
// not JSON or is beyond the limits, but repairs what profilers are known to leave in names.
void parse_json(ByteStream& bytes, const std::filesystem::path& file, JsonHandler& handler);

}  // namespace nccltap::importers
