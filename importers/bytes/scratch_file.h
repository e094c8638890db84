#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <vector>

#include "importers/bytes/byte_stream.h"

namespace nccltap::importers {

// A temporary file without a name, made on first use, which any number of threads and sources
// share: one descriptor, and nothing left behind however the program ends.
class ScratchFile {
 public:
  ScratchFile() = default;
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile();

  // Throws std::system_error, as reading does.
  [[nodiscard]] ByteRange append(std::string_view bytes);
  // The ranges one after another. This file must outlive the stream.
  [[nodiscard]] std::unique_ptr<ByteStream> read(std::vector<ByteRange> ranges) const;

 private:
  void create();

  std::mutex creation_;
  int descriptor_ = -1;
  std::atomic<std::uint64_t> size_ = 0;
};

}  // namespace nccltap::importers
