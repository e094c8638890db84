#pragma once

#include <cstddef>
#include <cstdint>

namespace nccltap::importers::test {

enum class Reader : std::uint8_t { csv, kineto, flight_json, pickle };

// The input is the files of one job with "~~~~" between them, so that matching across ranks is
// reached too. Does nothing if they are not for that reader.
void fuzz(Reader reader, const std::uint8_t* data, std::size_t size);

}  // namespace nccltap::importers::test
