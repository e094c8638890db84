#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "journal/block_cursor.h"
#include "journal/segments.h"
#include "model/descriptor.h"

namespace nccltap::journal {

class BlockSink {
 public:
  BlockSink() = default;
  BlockSink(const BlockSink&) = delete;
  BlockSink& operator=(const BlockSink&) = delete;
  virtual ~BlockSink() = default;

  // A block of facts may come again.
  virtual void take(const Block& block) = 0;
  virtual void lose(Loss loss) = 0;
  // The first segment was replaced, and the journal is read again from its start.
  virtual void start_over() = 0;
};

// How far a journal reached: the number and size of its last segment.
using Extent = std::pair<std::uint64_t, std::uint64_t>;

// Follows a journal's segments as they grow, and gives each block once it is whole. It keeps no
// file open and no buffer between calls. Throws std::system_error, or InputError for a newer
// format.
class Tail {
 public:
  // Notes how large the segments of a folder's listing are now. This is quick, so that thousands
  // of journals can be read up to nearly the same moment.
  void measure(std::vector<Segment> listed);
  // Reads up to there. Returns whether it gave any block.
  bool read(BlockSink& sink);

  [[nodiscard]] std::int64_t bytes_read() const { return bytes_read_; }
  [[nodiscard]] Extent extent() const { return extent_; }

 private:
  // How far one file has been read.
  struct ReadPosition {
    std::uint64_t offset = 0;
    // Damage before here was there at an earlier reading too, or this is the first.
    std::uint64_t aged = 0;
    // The last block's header. Its checksum shows whether the file is still the same.
    std::uint64_t anchor_offset = 0;
    std::array<char, sizeof(BlockHeader)> anchor{};
  };

  void move_on_to(const Segment& segment, BlockSink& sink);
  void recover_facts(BlockSink& sink);
  void read_segment(const Segment& segment, bool is_closed, BlockSink& sink);
  [[nodiscard]] bool was_replaced(const Descriptor& file, const Segment& segment);
  void read_blocks(const Descriptor& file, const Segment& segment, ReadPosition& place,
                   BlockSink& sink);
  // False if it stopped at damage that may yet heal.
  bool give_blocks(const Segment& chunk, ReadPosition& place, BlockSink& sink);
  [[nodiscard]] std::string read_bytes(const Descriptor& file, const Segment& segment,
                                       std::uint64_t offset, std::uint64_t length);

  std::optional<Segment> first_;
  std::vector<Segment> ahead_;
  Extent extent_;
  std::uint64_t number_ = 0;
  ReadPosition place_;
  bool is_first_reading_ = true;
  bool segment_is_done_ = false;
  // Of the file header and the block that every segment begins with.
  std::uint64_t opening_size_ = 0;
  std::int64_t blocks_given_ = 0;
  std::int64_t bytes_read_ = 0;
};

}  // namespace nccltap::journal
