#include "importers/decoders.h"

#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <array>
#include <new>
#include <utility>
#include <vector>

#include "importers/limits.h"
#include "importers/utf8.h"

namespace nccltap::importers {
namespace {

constexpr std::size_t kChunkBytes = 16 * limit::kKibibyte;

void check_ratio(std::uint64_t packed_bytes, std::uint64_t unpacked_bytes,
                 const std::filesystem::path& file) {
  if (unpacked_bytes > std::max(limit::kUnpackAllowance, packed_bytes * limit::kUnpackRatio)) {
    refuse(file, "unpacks to more than " + std::to_string(limit::kUnpackRatio) +
                     " times its size; if that is right, unpack it first");
  }
}

class GzipStream final : public ByteStream {
 public:
  GzipStream(std::unique_ptr<ByteStream> packed, std::filesystem::path file)
      : packed_(std::move(packed)), file_(std::move(file)) {
    constexpr int kExpectGzipHeader = 16;
    if (inflateInit2(&state_, MAX_WBITS + kExpectGzipHeader) != Z_OK) {
      throw std::bad_alloc();
    }
  }
  ~GzipStream() override { inflateEnd(&state_); }

  std::size_t read(std::span<char> buffer) override {
    std::size_t filled = 0;
    while (filled < buffer.size() && has_input()) {
      const std::size_t room = std::min(buffer.size() - filled, limit::kMebibyte);
      filled += inflate_into(buffer.subspan(filled, room));
    }
    return filled;
  }

 private:
  bool has_input() {
    if (state_.avail_in == 0) {
      state_.next_in = reinterpret_cast<Bytef*>(input_.data());
      state_.avail_in = static_cast<uInt>(packed_->read(input_));
      packed_bytes_ += state_.avail_in;
    }
    // Tape and block tools pad the last member with zeros.
    return inside_member_ || (state_.avail_in > 0 && *state_.next_in != 0);
  }

  std::size_t inflate_into(std::span<char> buffer) {
    state_.next_out = reinterpret_cast<Bytef*>(buffer.data());
    state_.avail_out = static_cast<uInt>(buffer.size());
    const int result = inflate(&state_, Z_NO_FLUSH);
    if (result == Z_BUF_ERROR) {
      refuse(file_, "the gzip data ends too early: the file was cut short");
    }
    if (result != Z_OK && result != Z_STREAM_END) {
      refuse(file_, std::string("the gzip data is damaged: ") +
                        (state_.msg != nullptr ? state_.msg : zError(result)));
    }
    inside_member_ = result != Z_STREAM_END;
    if (!inside_member_) {
      inflateReset(&state_);
    }
    const std::size_t made = buffer.size() - state_.avail_out;
    unpacked_bytes_ += made;
    check_ratio(packed_bytes_, unpacked_bytes_, file_);
    return made;
  }

  std::unique_ptr<ByteStream> packed_;
  std::filesystem::path file_;
  z_stream state_{};
  std::array<char, kChunkBytes> input_{};
  std::uint64_t packed_bytes_ = 0;
  std::uint64_t unpacked_bytes_ = 0;
  bool inside_member_ = true;
};

class ZstdStream final : public ByteStream {
 public:
  ZstdStream(std::unique_ptr<ByteStream> packed, std::filesystem::path file)
      : packed_(std::move(packed)), file_(std::move(file)) {
    if (!state_) {
      throw std::bad_alloc();
    }
  }

  std::size_t read(std::span<char> buffer) override {
    std::size_t filled = 0;
    while (filled < buffer.size() && (has_input() || inside_frame_)) {
      const std::size_t room = std::min(buffer.size() - filled, limit::kMebibyte);
      filled += unpack_into(buffer.subspan(filled, room));
    }
    return filled;
  }

 private:
  bool has_input() {
    if (unread_.pos == unread_.size) {
      unread_ = {input_.data(), packed_->read(input_), 0};
      packed_bytes_ += unread_.size;
    }
    return unread_.size > 0;
  }

  std::size_t unpack_into(std::span<char> buffer) {
    ZSTD_outBuffer output{buffer.data(), buffer.size(), 0};
    const std::size_t result = ZSTD_decompressStream(state_.get(), &output, &unread_);
    if (ZSTD_getErrorCode(result) == ZSTD_error_frameParameter_windowTooLarge) {
      refuse(file_, "was packed with a window above 128 MiB (zstd --long): unpack it first");
    }
    if (ZSTD_isError(result) != 0) {
      refuse(file_, std::string("the Zstandard data is damaged: ") + ZSTD_getErrorName(result));
    }
    inside_frame_ = result != 0;
    if (inside_frame_ && unread_.size == 0 && output.pos == 0) {
      refuse(file_, "the Zstandard data ends too early: the file was cut short");
    }
    unpacked_bytes_ += output.pos;
    check_ratio(packed_bytes_, unpacked_bytes_, file_);
    return output.pos;
  }

  std::unique_ptr<ByteStream> packed_;
  std::filesystem::path file_;
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> state_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  std::array<char, kChunkBytes> input_{};
  ZSTD_inBuffer unread_{};
  std::uint64_t packed_bytes_ = 0;
  std::uint64_t unpacked_bytes_ = 0;
  bool inside_frame_ = true;
};

class Utf16Stream final : public ByteStream {
 public:
  Utf16Stream(std::unique_ptr<ByteStream> text, std::endian order)
      : text_(std::move(text)), order_(order) {}

  std::size_t read(std::span<char> buffer) override {
    std::size_t filled = 0;
    while (filled < buffer.size() && (given_ < decoded_.size() || decode_chunk())) {
      const std::size_t copied =
          decoded_.copy(buffer.data() + filled, buffer.size() - filled, given_);
      given_ += copied;
      filled += copied;
    }
    return filled;
  }

 private:
  bool decode_chunk() {
    const std::string raw = read_up_to(*text_, kChunkBytes);
    decoded_.clear();
    given_ = 0;
    for (std::size_t at = 0; at + 1 < raw.size(); at += 2) {
      const char32_t first = static_cast<unsigned char>(raw[at]);
      const char32_t second = static_cast<unsigned char>(raw[at + 1]);
      decode(order_ == std::endian::little ? (second << 8) | first : (first << 8) | second);
    }
    return !raw.empty();
  }

  void decode(char32_t unit) {
    constexpr char32_t kReplacement = 0xfffd;
    const bool is_high = (unit & 0xfc00) == 0xd800;
    const bool is_low = (unit & 0xfc00) == 0xdc00;
    const char32_t high = std::exchange(high_surrogate_, is_high ? unit : 0);
    if (high != 0 && is_low) {
      append_utf8(decoded_, 0x10000 + ((high & 0x3ff) << 10) + (unit & 0x3ff));
      return;
    }
    if (high != 0) {
      append_utf8(decoded_, kReplacement);
    }
    if (!is_high) {
      append_utf8(decoded_, is_low ? kReplacement : unit);
    }
  }

  std::unique_ptr<ByteStream> text_;
  std::endian order_;
  std::string decoded_;
  std::size_t given_ = 0;
  char32_t high_surrogate_ = 0;
};

}  // namespace

std::unique_ptr<ByteStream> unpack_gzip(std::unique_ptr<ByteStream> packed,
                                        const std::filesystem::path& file) {
  return std::make_unique<GzipStream>(std::move(packed), file);
}

bool is_zstd(std::string_view head) {
  // pzstd begins with a frame that is to be skipped.
  const bool is_skippable =
      !head.empty() && (head[0] & 0xf0) == 0x50 && head.substr(1, 3) == "\x2a\x4d\x18";
  return head.starts_with("\x28\xb5\x2f\xfd") || is_skippable;
}

std::unique_ptr<ByteStream> unpack_zstd(std::unique_ptr<ByteStream> packed,
                                        const std::filesystem::path& file) {
  return std::make_unique<ZstdStream>(std::move(packed), file);
}

std::optional<std::endian> utf16_byte_order(std::string_view head) {
  const auto is_letter_at = [&](std::size_t at, std::size_t zero) {
    const bool is_text =
        (head[at] >= '\t' && head[at] <= '\r') || (head[at] >= ' ' && head[at] <= '~');
    return is_text && head[zero] == 0;
  };
  const bool has_two_units = head.size() >= 4;
  if (head.starts_with("\xff\xfe") || (has_two_units && is_letter_at(0, 1) && is_letter_at(2, 3))) {
    return std::endian::little;
  }
  if (head.starts_with("\xfe\xff") || (has_two_units && is_letter_at(1, 0) && is_letter_at(3, 2))) {
    return std::endian::big;
  }
  return std::nullopt;
}

std::unique_ptr<ByteStream> decode_utf16(std::unique_ptr<ByteStream> text, std::endian order) {
  return std::make_unique<Utf16Stream>(std::move(text), order);
}

}  // namespace nccltap::importers
