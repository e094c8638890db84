#include "journal/block_cursor.h"

#include <algorithm>
#include <cstring>
#include <system_error>
#include <utility>

#include "journal/reader.h"

namespace nccltap::journal {
namespace {

constexpr std::size_t kMostReports = 20;

// Whether all that is wrong with a block is its kind.
bool is_sound_as_another_kind(BlockHeader header, std::string_view payload) {
  for (const BlockKind kind : {BlockKind::calls, BlockKind::facts}) {
    header.kind = kind;
    if (block_checksum(header, payload) == header.checksum) {
      return true;
    }
  }
  return false;
}

}  // namespace

bool has_signature(std::string_view head) {
  if (head.size() < kSignature.size()) {
    return false;
  }
  // One wrong byte is damage, and must not hide the rest of the file.
  int wrong = 0;
  for (std::size_t index = 0; index < kSignature.size(); ++index) {
    wrong += head[index] == kSignature[index] ? 0 : 1;
  }
  const bool could_be_text = head.substr(0, kFileHeaderSize).find('\0') == std::string_view::npos;
  return wrong == 0 || (wrong == 1 && !could_be_text);
}

std::optional<Block> BlockCursor::next() {
  while (!segments_.empty()) {
    if (!in_segment_) {
      read_file_header();
    }
    if (const std::optional<Block> block = next_in_segment()) {
      has_only_facts_ = has_only_facts_ && block->kind == BlockKind::facts;
      ends_in_damage_ = false;
      return block;
    }
    leave_segment();
  }
  buffered_ = {};
  buffer_.release();
  return std::nullopt;
}

void BlockCursor::start_at(BlockPosition position) {
  while (segments_.size() > 1 && segments_.front().number < position.segment) {
    segments_ = segments_.subspan(1);
  }
  read_file_header();
  position_ = position.offset;
}

Loss BlockCursor::take_loss() {
  return std::exchange(loss_, Loss::none);
}

void BlockCursor::leave_segment() {
  const std::uint64_t number = segments_.front().number;
  segments_ = segments_.subspan(1);
  in_segment_ = false;
  if (segments_.empty() || segments_.front().number == number + 1) {
    return;
  }
  // The size cap removes the oldest segments, once it has stripped the first of all but facts.
  if (number == 0 && has_only_facts_) {
    loss_ = std::max(loss_, Loss::calls);
  } else {
    loss_ = Loss::anything;
    report("the segment before it is missing");
  }
}

void BlockCursor::read_file_header() {
  in_segment_ = true;
  position_ = 0;
  buffer_start_ = 0;
  buffered_ = segments_.front().bytes;
  segment_size_ = segments_.front().size;

  const std::string_view header = peek(kFileHeaderSize);
  position_ = header.size();
  if (header.size() < kFileHeaderSize) {
    ends_in_damage_ = true;
    if (segments_.size() > 1) {
      loss_ = Loss::anything;
    }
    report("it ends inside its header");
    return;
  }
  std::uint16_t version = 0;
  std::uint16_t complement = 0;
  std::memcpy(&version, &header[kSignature.size()], sizeof version);
  std::memcpy(&complement, &header[kSignature.size() + sizeof version], sizeof complement);
  const bool is_signed = header.starts_with(kSignature);
  const bool agrees = (version ^ complement) == 0xffff;
  if (is_signed && agrees && version > kFormatVersion) {
    throw InputError(segments_.front().path.string() + ": this journal has format " +
                     std::to_string(version) + ", and this nccltap reads up to format " +
                     std::to_string(kFormatVersion) + ". Use a newer nccltap.");
  }
  if (!is_signed || !agrees) {
    report("its header is damaged");
  }
}

std::optional<Block> BlockCursor::next_in_segment() {
  const std::uint64_t from = position_;
  std::optional<ClaimedHeader> claim;
  // A hung job writes little but pulses and stacks, and the loss of one must not hide the hang.
  const auto was_harmless = [&] { return claim && claim->is_harmless && claim->end == position_; };
  for (; position_ < segment_size_; ++position_) {
    const std::optional<Block> block = block_here();
    if (!block) {
      claim = position_ == from ? claim_here() : claim;
      continue;
    }
    if (position_ != from) {
      loss_ = was_harmless() ? loss_ : Loss::anything;
      report(std::to_string(position_ - from) + " damaged bytes at offset " + std::to_string(from) +
             " were passed over");
    }
    position_ += sizeof(BlockHeader) + block->payload.size();
    return block;
  }
  if (from < segment_size_) {
    const bool stops_short = segments_.size() == 1 && claim && claim->end > segment_size_;
    loss_ = stops_short || was_harmless() ? loss_ : Loss::anything;
    ends_in_damage_ = true;
    report("its last " + std::to_string(segment_size_ - from) + " bytes, from offset " +
           std::to_string(from) + ", are cut short or damaged");
  }
  return std::nullopt;
}

std::optional<BlockCursor::ClaimedHeader> BlockCursor::claim_here() {
  BlockHeader header;
  const std::string_view head = peek(sizeof header);
  head.copy(reinterpret_cast<char*>(&header), sizeof header);
  if (header.marker != BlockHeader::kMarker || header.length > kMaxPayload) {
    return std::nullopt;
  }
  const std::size_t length = sizeof header + header.length;
  const std::string_view whole = peek(length);
  const bool is_harmless =
      is_any_of(header.kind, BlockKind::pulse, BlockKind::samples, BlockKind::stall) &&
      whole.size() == length && !is_sound_as_another_kind(header, whole.substr(sizeof header));
  return ClaimedHeader{.end = position_ + length, .is_harmless = is_harmless};
}

std::optional<Block> BlockCursor::block_here() {
  BlockHeader header;
  const std::string_view head = peek(sizeof header);
  if (head.size() < sizeof header) {
    return std::nullopt;
  }
  std::memcpy(&header, head.data(), sizeof header);
  if (header.marker != BlockHeader::kMarker || header.length > kMaxPayload) {
    return std::nullopt;
  }
  const std::string_view whole = peek(sizeof header + header.length);
  if (whole.size() < sizeof header + header.length) {
    return std::nullopt;
  }
  const std::string_view payload = whole.substr(sizeof header);
  if (block_checksum(header, payload) != header.checksum) {
    return std::nullopt;
  }
  return Block{.kind = header.kind,
               .payload = payload,
               .position = {.segment = segments_.front().number, .offset = position_}};
}

std::string_view BlockCursor::peek(std::size_t length) {
  if (std::min(position_ + length, segment_size_) > buffer_start_ + buffered_.size()) {
    refill();
  }
  return buffered_.substr(position_ - buffer_start_, length);
}

void BlockCursor::refill() {
  const std::span<char> room = buffer_.room_for(segment_size_ - position_);
  buffer_start_ = position_;
  const auto [length, error] = read_part(segments_.front(), position_, room);
  buffered_ = {room.data(), length};
  if (error != 0) {
    loss_ = Loss::anything;
    ends_in_damage_ = true;
    segment_size_ = buffer_start_ + length;
    report("it cannot be read from offset " + std::to_string(segment_size_) + ": " +
           std::generic_category().message(error));
  }
}

void BlockCursor::report(const std::string& what) {
  if (damage_.size() < kMostReports) {
    damage_.push_back(segments_.front().path.filename().string() + ": " + what);
  } else if (damage_.size() == kMostReports) {
    damage_.emplace_back("there is more damage than is listed here");
  }
}

}  // namespace nccltap::journal
