#include "importers/bytes/decoders.h"

#include <iconv.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <new>
#include <utility>
#include <vector>

#include "importers/limits.h"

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
  Utf16Stream(std::unique_ptr<ByteStream> text, std::filesystem::path file)
      : text_(std::move(text)), file_(std::move(file)), state_(iconv_open("UTF-8", "UTF-16")) {
    if (reinterpret_cast<std::intptr_t>(state_) == -1) {
      refuse(file_, "is in UTF-16, for which this system has no converter: save it as UTF-8");
    }
  }
  ~Utf16Stream() override { iconv_close(state_); }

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
    const std::string more = read_up_to(*text_, kChunkBytes);
    undecoded_ += more;
    decoded_.resize(2 * undecoded_.size());
    char* in = undecoded_.data();
    char* out = decoded_.data();
    std::size_t in_left = undecoded_.size();
    std::size_t out_left = decoded_.size();
    if (iconv(state_, &in, &in_left, &out, &out_left) == std::string::npos && errno == EILSEQ) {
      refuse(file_, "is not the UTF-16 that its first bytes declare");
    }
    undecoded_.erase(0, undecoded_.size() - in_left);
    decoded_.resize(decoded_.size() - out_left);
    given_ = 0;
    return !more.empty();
  }

  std::unique_ptr<ByteStream> text_;
  std::filesystem::path file_;
  iconv_t state_;
  // The start of a character that the last chunk cut.
  std::string undecoded_;
  std::string decoded_;
  std::size_t given_ = 0;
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

std::unique_ptr<ByteStream> decode_utf16(std::unique_ptr<ByteStream> text,
                                         const std::filesystem::path& file) {
  return std::make_unique<Utf16Stream>(std::move(text), file);
}

}  // namespace nccltap::importers
