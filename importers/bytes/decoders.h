#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "importers/bytes/byte_stream.h"

namespace nccltap::importers {

// Reads members one after another, as gunzip does. `file` is where `packed` comes from.
[[nodiscard]] std::unique_ptr<ByteStream> unpack_gzip(std::unique_ptr<ByteStream> packed,
                                                      const std::filesystem::path& file);

[[nodiscard]] bool is_zstd(std::string_view head);

// Reads frames one after another, as unzstd does.
[[nodiscard]] std::unique_ptr<ByteStream> unpack_zstd(std::unique_ptr<ByteStream> packed,
                                                      const std::filesystem::path& file);

// For text that begins with its byte-order mark.
[[nodiscard]] std::unique_ptr<ByteStream> decode_utf16(std::unique_ptr<ByteStream> text,
                                                       const std::filesystem::path& file);

}  // namespace nccltap::importers
