#include "journal/live/tail.h"

#include <sys/stat.h>

#include <algorithm>
#include <string>
#include <utility>

#include "journal/block_builder.h"
#include "journal/reader.h"

namespace nccltap::journal {
namespace {

constexpr std::uint64_t kChunk = 1 << 20;
constexpr std::uint64_t kLongestBlock = sizeof(BlockHeader) + kMaxPayload;

// Negative if the size cap has removed it. Opening, unlike stat, makes NFS ask the server.
Descriptor open_segment(const Segment& segment) {
  Descriptor file = open_file(segment.path, O_RDONLY);
  if (file.get() < 0 && errno != ENOENT && errno != ESTALE) {
    throw_errno(segment.path);
  }
  return file;
}

std::uint64_t size_of(const Descriptor& file, const Segment& segment) {
  struct stat status {};
  if (::fstat(file.get(), &status) != 0) {
    throw_errno(segment.path);
  }
  return static_cast<std::uint64_t>(status.st_size);
}

class FactsOnly final : public BlockSink {
 public:
  explicit FactsOnly(BlockSink& sink) : sink_(sink) {}

  void take(const Block& block) override {
    if (block.kind == BlockKind::facts) {
      sink_.take(block);
    } else {
      is_stripped_ = false;
    }
  }
  void lose(Loss /*loss*/) override { is_stripped_ = false; }
  void start_over() override {}

  [[nodiscard]] bool is_stripped() const { return is_stripped_; }

 private:
  BlockSink& sink_;
  bool is_stripped_ = true;
};

}  // namespace

void Tail::measure(std::vector<Segment> listed) {
  // The newest first: a segment is complete once the next has grown.
  std::ranges::sort(listed, std::greater{}, &Segment::number);
  first_.reset();
  ahead_.clear();
  for (Segment& segment : listed) {
    if (segment.number == 0) {
      first_ = segment;
    }
    if (segment.number < number_) {
      continue;
    }
    if (const Descriptor file = open_segment(segment); file.get() >= 0) {
      segment.size = size_of(file, segment);
      ahead_.insert(ahead_.begin(), std::move(segment));
    }
  }
  if (!ahead_.empty()) {
    extent_ = {ahead_.back().number, ahead_.back().size};
  }
}

bool Tail::read(BlockSink& sink) {
  const std::int64_t given_before = blocks_given_;
  std::vector<Segment> ahead = std::exchange(ahead_, {});
  // The writer opens a segment before it closes, and so flushes, the one before.
  if (!ahead.empty() && ahead.back().number > number_ && ahead.back().size <= opening_size_) {
    ahead.pop_back();
  }
  for (const Segment& segment : ahead) {
    if (segment.number != number_) {
      move_on_to(segment, sink);
    }
    read_segment(segment, &segment != &ahead.back(), sink);
  }
  is_first_reading_ = false;
  return blocks_given_ != given_before;
}

void Tail::move_on_to(const Segment& segment, BlockSink& sink) {
  if (!segment_is_done_ || segment.number != number_ + 1) {
    recover_facts(sink);
  }
  number_ = segment.number;
  place_ = {};
  segment_is_done_ = false;
}

// The size cap has removed what was yet to be read, once its facts were in the first segment.
void Tail::recover_facts(BlockSink& sink) {
  const Descriptor file = first_ ? open_segment(*first_) : Descriptor();
  if (!first_ || file.get() < 0) {
    sink.lose(Loss::anything);
    return;
  }
  first_->size = size_of(file, *first_);
  ReadPosition place{.aged = first_->size};
  FactsOnly facts(sink);
  read_blocks(file, *first_, place, facts);
  sink.lose(facts.is_stripped() ? Loss::calls : Loss::anything);
}

void Tail::read_segment(const Segment& segment, bool is_closed, BlockSink& sink) {
  if (!is_closed && segment.size == place_.offset) {
    return;
  }
  const Descriptor file = open_segment(segment);
  if (file.get() < 0) {
    return;
  }
  if (was_replaced(file, segment)) {
    sink.start_over();
    place_ = {};
  }
  Segment extent = segment;
  extent.size = std::min(segment.size, size_of(file, segment));
  if (is_closed || is_first_reading_) {
    place_.aged = extent.size;
  }
  read_blocks(file, extent, place_, sink);
  place_.aged = extent.size;
  if (is_closed && place_.offset < extent.size) {
    sink.lose(Loss::anything);
  }
  segment_is_done_ = is_closed;
}

// As the size cap does to the first segment. A longer copy of the same file is no replacement.
bool Tail::was_replaced(const Descriptor& file, const Segment& segment) {
  const std::string_view anchor(place_.anchor.data(), place_.anchor.size());
  return segment.number == 0 && place_.anchor_offset != 0 &&
         read_bytes(file, segment, place_.anchor_offset, anchor.size()) != anchor;
}

void Tail::read_blocks(const Descriptor& file, const Segment& segment, ReadPosition& place,
                       BlockSink& sink) {
  std::string header = file_header();
  if (place.offset == 0) {
    header = read_bytes(file, segment, 0, kFileHeaderSize);
    if (header.size() < kFileHeaderSize || !has_signature(header)) {
      return;
    }
    place.offset = kFileHeaderSize;
  }
  while (place.offset < segment.size) {
    const std::uint64_t start = place.offset;
    const std::uint64_t wanted = std::min(kChunk, segment.size - start);
    const std::string bytes = header + read_bytes(file, segment, start, wanted);
    const bool is_last = start + wanted == segment.size || bytes.size() < header.size() + wanted;
    if (!give_blocks({.path = segment.path, .size = bytes.size(), .bytes = bytes}, place, sink) ||
        is_last) {
      return;
    }
    if (place.offset == start) {
      sink.lose(Loss::anything);
      place.offset += wanted - kLongestBlock;
    }
  }
}

bool Tail::give_blocks(const Segment& chunk, ReadPosition& place, BlockSink& sink) {
  const std::uint64_t shift = place.offset - kFileHeaderSize;
  BlockCursor cursor({&chunk, 1});
  while (const std::optional<Block> block = cursor.next()) {
    const std::uint64_t offset = block->position.offset + shift;
    // A network file system can show a later page before an earlier one.
    if (offset != place.offset && offset >= place.aged) {
      return false;
    }
    if (const Loss loss = cursor.take_loss(); loss != Loss::none) {
      sink.lose(loss);
    }
    place.anchor_offset = offset;
    chunk.bytes.copy(place.anchor.data(), place.anchor.size(), block->position.offset);
    place.offset = offset + sizeof(BlockHeader) + block->payload.size();
    if (offset == kFileHeaderSize) {
      opening_size_ = place.offset;
    }
    ++blocks_given_;
    sink.take(*block);
  }
  return true;
}

std::string Tail::read_bytes(const Descriptor& file, const Segment& segment, std::uint64_t offset,
                             std::uint64_t length) {
  std::string bytes(length, '\0');
  std::size_t used = 0;
  while (used < bytes.size()) {
    const ssize_t got =
        ::pread(file.get(), &bytes[used], bytes.size() - used, static_cast<off_t>(offset + used));
    if (got == 0) {
      break;
    }
    if (got < 0 && errno != EINTR) {
      throw_errno(segment.path);
    }
    used += static_cast<std::size_t>(std::max<ssize_t>(got, 0));
  }
  bytes.resize(used);
  bytes_read_ += static_cast<std::int64_t>(used);
  return bytes;
}

}  // namespace nccltap::journal
