#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "journal/format.h"
#include "journal/segments.h"

namespace nccltap::journal {

struct Block {
  BlockKind kind = BlockKind::calls;
  // Valid until the next block.
  std::string_view payload;
};

// Walks the sound blocks of a journal's segments, and finds the next one after damage.
class BlockCursor {
 public:
  explicit BlockCursor(std::span<const Segment> segments = {}) : segments_(segments) {}

  // Throws InputError for a newer format.
  [[nodiscard]] std::optional<Block> next();

  // Whether anything was passed over, before a sound block, since this was last asked.
  [[nodiscard]] bool take_gap();
  [[nodiscard]] const std::vector<std::string>& damage() const { return damage_; }

 private:
  void read_file_header();
  [[nodiscard]] std::optional<Block> next_in_segment();
  [[nodiscard]] std::optional<Block> block_here();
  // The next `length` bytes, or as many as there are.
  [[nodiscard]] std::string_view peek(std::size_t length);
  void refill();
  void report(const std::string& what);

  std::span<const Segment> segments_;
  std::uint64_t position_ = 0;
  std::uint64_t segment_size_ = 0;
  bool in_segment_ = false;
  bool gap_ = false;
  std::vector<char> buffer_;
  std::uint64_t buffer_start_ = 0;
  std::size_t buffer_used_ = 0;
  std::vector<std::string> damage_;
};

}  // namespace nccltap::journal
