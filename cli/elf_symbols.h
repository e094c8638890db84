#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "cli/elf_file.h"

namespace nccltap::cli {

// In hex. Empty if it has none.
[[nodiscard]] std::string build_id_of(const ElfFile& file);

// For each of the ascending addresses, the function whose code holds it; empty where no symbol's
// extent does. Goes through the symbol table once, and keeps none of it.
[[nodiscard]] std::vector<std::string> functions_at(const ElfFile& file,
                                                    std::span<const std::uint64_t> addresses);

// Demangled, and without its parameters.
[[nodiscard]] std::string function_name(const std::string& symbol);

}  // namespace nccltap::cli
