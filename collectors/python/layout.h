#pragma once

#include <array>
#include <cstdint>

// Where CPython keeps what a stack is made of, in bytes from the start of each structure. They are
// the same on x86-64 and aarch64.
namespace nccltap::python {

using Address = std::uintptr_t;

// For a field that a version does not have.
inline constexpr Address kAbsent = 0xffff;

// These are the same in all versions.
inline constexpr Address kReferences = 0;
inline constexpr Address kObjectType = 8;
inline constexpr Address kObjectLength = 16;
inline constexpr Address kBytesData = 32;
inline constexpr Address kTextState = 32;
inline constexpr Address kTypeName = 24;
inline constexpr Address kTypeSize = 32;
inline constexpr Address kOlderThread = 8;

struct Layout {
  int minor = 0;

  // Of the thread's state. With `top_in_cframe`, that field points to the C frame that has the top.
  Address top_frame = 0;
  Address top_in_cframe = kAbsent;

  // Of a frame. Before 3.11 the instruction is an int, and since then a pointer.
  Address previous_frame = 0;
  Address code = 0;
  Address instruction = 0;
  Address owner = kAbsent;

  // Of a code object, whose bytecode follows it since 3.11.
  Address code_size = 0;
  Address file = 0;
  Address name = 0;
  Address first_line = 0;
  Address line_table = 0;
  Address first_traceable = kAbsent;
  Address version = kAbsent;

  // Of a compact string.
  Address ascii_data = 0;
  Address wide_data = 0;

  [[nodiscard]] constexpr bool has_inline_bytecode() const { return first_traceable != kAbsent; }
};

// clang-format off
inline constexpr std::array<Layout, 6> kLayouts{{
  //    top, in cframe  previous, code, instruction, owner
  //                                          size, file, name, line, table, traceable, version
  { 9,  24, kAbsent,    24, 32, 104, kAbsent,  176, 104, 112, 40, 120, kAbsent, kAbsent,  48, 72},
  {10,  24, kAbsent,    24, 32,  96, kAbsent,  176, 104, 112, 40, 120, kAbsent, kAbsent,  48, 72},
  {11,  56,       8,    48, 32,  56,      69,  184, 112, 120, 72, 136,     168, kAbsent,  48, 72},
  {12,  56,       0,     8,  0,  56,      70,  192, 112, 120, 68, 136,     176,      92,  40, 56},
  {13,  72, kAbsent,     8,  0,  56,      70,  200, 112, 120, 68, 136,     184,      92,  40, 56},
  {14,  72, kAbsent,     8,  0,  56,      74,  208, 112, 120, 68, 136,     192,      92,  40, 56},
}};
// clang-format on

}  // namespace nccltap::python
