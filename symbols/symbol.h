#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace nccltap {

struct SourceLine {
  std::string function;
  // "/src/train.cpp:12". Empty if unknown.
  std::string source;
};

// What a program's file says of one return address.
struct Symbol {
  // Empty if no symbol covers it.
  std::string function;
  std::string source;
  // The calls that were inlined there, innermost first.
  std::vector<SourceLine> inlined;
};

// By Frame's file and address.
using Symbols = std::map<std::pair<std::int64_t, std::uint64_t>, Symbol>;

}  // namespace nccltap
