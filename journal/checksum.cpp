#include <array>
#include <cstring>

#include "journal/format.h"

#ifdef __x86_64__
#include <nmmintrin.h>
#endif

namespace nccltap::journal {
namespace {

constexpr std::uint32_t kCastagnoli = 0x82f63b78;

constexpr std::array<std::uint32_t, 256> make_table() {
  std::array<std::uint32_t, 256> table{};
  for (std::uint32_t byte = 0; byte < table.size(); ++byte) {
    std::uint32_t crc = byte;
    for (int bit = 0; bit < 8; ++bit) {
      crc = (crc >> 1) ^ ((crc & 1) != 0 ? kCastagnoli : 0);
    }
    table[byte] = crc;
  }
  return table;
}

std::uint32_t extend_by_table(std::uint32_t crc, std::string_view bytes) {
  static constexpr auto kTable = make_table();
  for (const char byte : bytes) {
    crc = (crc >> 8) ^ kTable[(crc ^ static_cast<std::uint8_t>(byte)) & 0xff];
  }
  return crc;
}

#ifdef __x86_64__
__attribute__((target("sse4.2"))) std::uint32_t extend_by_words(std::uint32_t crc,
                                                                std::string_view bytes) {
  std::uint64_t wide = crc;
  for (std::uint64_t word = 0; bytes.size() >= sizeof word; bytes.remove_prefix(sizeof word)) {
    std::memcpy(&word, bytes.data(), sizeof word);
    wide = _mm_crc32_u64(wide, word);
  }
  crc = static_cast<std::uint32_t>(wide);
  if (std::uint32_t half = 0; bytes.size() >= sizeof half) {
    std::memcpy(&half, bytes.data(), sizeof half);
    crc = _mm_crc32_u32(crc, half);
    bytes.remove_prefix(sizeof half);
  }
  for (const char byte : bytes) {
    crc = _mm_crc32_u8(crc, static_cast<std::uint8_t>(byte));
  }
  return crc;
}

std::uint32_t extend(std::uint32_t crc, std::string_view bytes) {
  return __builtin_cpu_supports("sse4.2") ? extend_by_words(crc, bytes)
                                          : extend_by_table(crc, bytes);
}
#else
std::uint32_t extend(std::uint32_t crc, std::string_view bytes) {
  return extend_by_table(crc, bytes);
}
#endif

}  // namespace

std::uint32_t block_checksum(const BlockHeader& header, std::string_view payload) {
  const std::string_view covered(reinterpret_cast<const char*>(&header),
                                 offsetof(BlockHeader, checksum));
  return ~extend(extend(~std::uint32_t{0}, covered), payload);
}

}  // namespace nccltap::journal
