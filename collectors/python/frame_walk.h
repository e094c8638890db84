#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "collectors/python/layout.h"

// How frames and strings are followed, in either kind of memory: OwnMemory or CopiedMemory.
namespace nccltap::python {

// Beyond this, recursion would only cost time.
inline constexpr std::size_t kDeepestWalk = 1024;

// For what cannot change or go: the frames of the thread that reads them.
struct OwnMemory {
  template <typename Value>
  [[nodiscard]] Value get(Address address) const {
    Value value;
    std::memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
    return value;
  }
};

// Calls `visit(code, offset)` from `frame` outwards, with the offset of the instruction in bytes.
template <typename Memory, typename Visit>
void walk_frames(const Layout& layout, Memory& memory, Address frame, const Visit& visit) {
  // From this owner on, a frame only marks where C entered the interpreter.
  constexpr std::uint8_t kFirstShim = 3;
  constexpr Address kTagBits = 3;
  for (std::size_t depth = 0; frame != 0 && depth < kDeepestWalk; ++depth) {
    const Address code = memory.template get<Address>(frame + layout.code) & ~kTagBits;
    if (!layout.has_inline_bytecode()) {
      const std::int64_t last = memory.template get<std::int32_t>(frame + layout.instruction);
      visit(code, layout.minor == 9 ? last : 2 * last);
    } else if (memory.template get<std::uint8_t>(frame + layout.owner) < kFirstShim) {
      const auto instruction = memory.template get<Address>(frame + layout.instruction);
      visit(code, static_cast<std::int64_t>(instruction - code - layout.code_size));
    }
    frame = memory.template get<Address>(frame + layout.previous_frame);
  }
}

// The characters of a string, or the bytes of a line table.
struct Characters {
  Address start = 0;
  std::size_t count = 0;
  std::size_t width = 1;
};

template <typename Memory>
[[nodiscard]] Characters bytes_of(Memory& memory, Address object) {
  return {object + kBytesData, memory.template get<std::size_t>(object + kObjectLength)};
}

// None for an instance of a subclass, which keeps them elsewhere.
template <typename Memory>
[[nodiscard]] Characters characters_of(const Layout& layout, Memory& memory, Address text) {
  constexpr unsigned kCompact = 0x20;
  constexpr unsigned kAscii = 0x40;
  const unsigned state = memory.template get<std::uint8_t>(text + kTextState);
  return {text + ((state & kAscii) != 0 ? layout.ascii_data : layout.wide_data),
          (state & kCompact) != 0 ? memory.template get<std::size_t>(text + kObjectLength) : 0,
          (state >> 2) & 7};
}

}  // namespace nccltap::python
