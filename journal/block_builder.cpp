#include "journal/block_builder.h"

namespace nccltap::journal {
namespace {

template <typename Plain>
void append_plain(std::string& bytes, const Plain& value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace

std::string file_header() {
  std::string bytes(kSignature);
  append_plain(bytes, kFormatVersion);
  append_plain(bytes, static_cast<std::uint16_t>(~kFormatVersion));
  return bytes;
}

void append_block(std::string& bytes, BlockKind kind, std::string_view payload) {
  BlockHeader header{.kind = kind, .length = static_cast<std::uint16_t>(payload.size())};
  header.checksum = block_checksum(header, payload);
  append_plain(bytes, header);
  bytes.append(payload);
}

void BlockBuilder::seal() {
  if (used_ == 0) {
    return;
  }
  char* end = &payload_[used_];
  if (kind_ == BlockKind::calls) {
    // Known last, but read first.
    char* const tally = end;
    end = encode(tally_, tally);
    std::rotate(payload_.data(), tally, end);
    tally_ = {.calls_before = tally_.calls_before + tally_.calls};
  }
  append_block(bytes_, kind_, {payload_.data(), end});
  previous_ = {};
  used_ = 0;
}

}  // namespace nccltap::journal
