#pragma once

#include <filesystem>

#include "exporters/merged/placed_rows.h"
#include "exporters/otlp/settings.h"
#include "exporters/output_file.h"

namespace nccltap {

// Protobuf for a name that ends in .pb, .binpb or .bin, and otherwise JSON.
[[nodiscard]] otlp::Encoding encoding_of_file(const std::filesystem::path& name);

// JSON is a request to a line. In protobuf, requests one after another are again one request.
void write_otlp(const PlacedRows& rows, otlp::Encoding encoding, OutputFile& file);

void send_otlp(const PlacedRows& rows, sending::CollectorAddress endpoint);

}  // namespace nccltap
