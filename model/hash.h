#pragma once

#include <cstdint>
#include <string_view>

// Communicator ids come from these, and ranks that run different releases must agree on those:
// never change them.
namespace nccltap {

// The SplitMix64 finaliser, over a seed and one more value.
[[nodiscard]] constexpr std::uint64_t hash_combine(std::uint64_t seed, std::uint64_t value) {
  std::uint64_t mixed = seed + (0x9e3779b97f4a7c15 * (value + 1));
  mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
  mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
  return mixed ^ (mixed >> 31);
}

[[nodiscard]] constexpr std::uint64_t hash_bytes(std::string_view bytes) {
  std::uint64_t hash = bytes.size();
  for (const char byte : bytes) {
    hash = hash_combine(hash, static_cast<unsigned char>(byte));
  }
  return hash;
}

}  // namespace nccltap
