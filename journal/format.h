#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "journal/records.h"

// The framing of a journal: a file header, then blocks of records.
namespace nccltap::journal {

static_assert(std::endian::native == std::endian::little, "headers are copied as they lie");

inline constexpr std::string_view kSignature = "\x89NCCLTAP";
inline constexpr std::uint16_t kFormatVersion = 2;
// The signature, the version, and its complement, which tells a newer format from damage.
inline constexpr std::size_t kFileHeaderSize = kSignature.size() + 4;

enum class BlockKind : std::uint8_t {
  calls,  // Tally, Call, Return, Launch, Progress, Kernel, Join, Failure, Gap.
  // These outlive the size cap. Functions and FrameNodes have blocks to themselves.
  facts,  // Identity, Note, Comm, Setup, Name, Path, GraphCall, Function, FrameNode.
  pulse,
  marks,  // Span, Memory.
  samples,
  stall,  // Snapshot, Function, FrameNode, Sample.
};

struct BlockHeader {
  static constexpr std::uint8_t kMarker = 0xb7;
  std::uint8_t marker = kMarker;
  BlockKind kind = BlockKind::calls;
  std::uint16_t length = 0;
  std::uint32_t checksum = 0;
};
static_assert(sizeof(BlockHeader) == 8);

inline constexpr std::size_t kMaxPayload = 16 * 1024;
inline constexpr std::size_t kMaxText = 2048;

// A record opens with one number: the set of changed fields, then its type in this many bits.
inline constexpr unsigned kTypeBits = 3;

// The previous record of each type, in blocks of calls and in the others.
using CallRecords = std::tuple<Call, Progress, Launch, Tally, Return, Kernel, Join, Failure, Gap>;
using OtherRecords = std::tuple<Pulse, Identity, Note, Comm, Setup, Name, Path, Span, Memory,
                                GraphCall, Sample, FrameNode, Snapshot, Function>;
using Predictions = decltype(std::tuple_cat(CallRecords(), OtherRecords()));

// CRC-32C of the header's first four bytes and the payload.
[[nodiscard]] std::uint32_t block_checksum(const BlockHeader& header, std::string_view payload);

// Seven bits to a byte, the lowest first.
template <typename Output>
Output put_number(std::uint64_t value, Output out) {
  for (; value >= 0x80; value >>= 7) {
    *out++ = static_cast<char>(value | 0x80);
  }
  *out++ = static_cast<char>(value);
  return out;
}

}  // namespace nccltap::journal
