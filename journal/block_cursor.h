#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "journal/format.h"
#include "journal/read_buffer.h"
#include "journal/segments.h"

namespace nccltap::journal {

struct BlockPosition {
  // Segment::number.
  std::uint64_t segment = 0;
  std::uint64_t offset = 0;

  auto operator<=>(const BlockPosition&) const = default;
};

struct Block {
  BlockKind kind = BlockKind::calls;
  // Valid until the next block.
  std::string_view payload;
  BlockPosition position;
};

// Which records may be missing at a place. Pulses aside: each one makes up for those before it.
enum class Loss : std::uint8_t {
  none,
  calls,  // The size cap removed them, and kept the facts.
  anything,
};

// Walks the sound blocks of a journal's segments, and finds the next one after damage.
class BlockCursor {
 public:
  explicit BlockCursor(std::span<const Segment> segments = {}) : segments_(segments) {}

  // Throws InputError for a newer format.
  [[nodiscard]] std::optional<Block> next();

  // Before the first block: goes to where another cursor found one in the same segments.
  void start_at(BlockPosition position);

  // What was passed over since this was last asked. A file that merely stops short loses nothing:
  // it is the record of an earlier moment.
  [[nodiscard]] Loss take_loss();
  // Whether unreadable bytes follow the last sound block.
  [[nodiscard]] bool ends_in_damage() const { return ends_in_damage_; }
  [[nodiscard]] const std::vector<std::string>& damage() const { return damage_; }

 private:
  // What the header of an unsound block says.
  struct ClaimedHeader {
    std::uint64_t end = 0;
    // Its loss would say nothing of any call.
    bool is_harmless = false;
  };

  void read_file_header();
  void leave_segment();
  [[nodiscard]] std::optional<Block> next_in_segment();
  [[nodiscard]] std::optional<Block> block_here();
  [[nodiscard]] std::optional<ClaimedHeader> claim_here();
  // The next `length` bytes, or as many as there are.
  [[nodiscard]] std::string_view peek(std::size_t length);
  void refill();
  void report(const std::string& what);

  std::span<const Segment> segments_;
  std::uint64_t position_ = 0;
  std::uint64_t segment_size_ = 0;
  bool in_segment_ = false;
  bool has_only_facts_ = true;
  bool ends_in_damage_ = false;
  Loss loss_ = Loss::none;
  ReadBuffer buffer_;
  // In that, or in a segment that is held in memory.
  std::string_view buffered_;
  std::uint64_t buffer_start_ = 0;
  std::vector<std::string> damage_;
};

}  // namespace nccltap::journal
