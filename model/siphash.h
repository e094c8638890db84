#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

namespace nccltap {

using SipKey = std::array<std::uint64_t, 2>;

// SipHash-2-4. Unlike hash_bytes, it tells nothing of the bytes to whoever lacks the key.
[[nodiscard]] constexpr std::uint64_t siphash(const SipKey& key, std::string_view bytes) {
  std::uint64_t v0 = key[0] ^ 0x736f6d6570736575;
  std::uint64_t v1 = key[1] ^ 0x646f72616e646f6d;
  std::uint64_t v2 = key[0] ^ 0x6c7967656e657261;
  std::uint64_t v3 = key[1] ^ 0x7465646279746573;
  const auto mix = [&](int rounds) {
    for (; rounds > 0; --rounds) {
      v0 += v1;
      v2 += v3;
      v1 = std::rotl(v1, 13) ^ v0;
      v3 = std::rotl(v3, 16) ^ v2;
      v0 = std::rotl(v0, 32) + v3;
      v2 += v1;
      v1 = std::rotl(v1, 17) ^ v2;
      v3 = std::rotl(v3, 21) ^ v0;
      v2 = std::rotl(v2, 32);
    }
  };
  const auto absorb = [&](std::uint64_t word) {
    v3 ^= word;
    mix(2);
    v0 ^= word;
  };

  std::uint64_t word = 0;
  for (std::size_t index = 0; index < bytes.size(); ++index) {
    word |= std::uint64_t{static_cast<unsigned char>(bytes[index])} << (8 * (index % 8));
    if (index % 8 == 7) {
      absorb(word);
      word = 0;
    }
  }
  absorb(word | (std::uint64_t{bytes.size()} << 56));
  v2 ^= 0xff;
  mix(4);
  return v0 ^ v1 ^ v2 ^ v3;
}

}  // namespace nccltap
