#pragma once

#include <bit>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "importers/byte_stream.h"

namespace nccltap::importers {

// Reads members one after another, as gunzip does. `file` is where `packed` comes from.
[[nodiscard]] std::unique_ptr<ByteStream> unpack_gzip(std::unique_ptr<ByteStream> packed,
                                                      const std::filesystem::path& file);

[[nodiscard]] bool is_zstd(std::string_view head);

// Reads frames one after another, as unzstd does.
[[nodiscard]] std::unique_ptr<ByteStream> unpack_zstd(std::unique_ptr<ByteStream> packed,
                                                      const std::filesystem::path& file);

// From a byte-order mark, or from the zeros of two ASCII letters. Nothing for other encodings.
[[nodiscard]] std::optional<std::endian> utf16_byte_order(std::string_view head);

[[nodiscard]] std::unique_ptr<ByteStream> decode_utf16(std::unique_ptr<ByteStream> text,
                                                       std::endian order);

}  // namespace nccltap::importers
