#include "cli/elf_symbols.h"

#include <cxxabi.h>
#include <elf.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <tuple>

namespace nccltap::cli {
namespace {

constexpr std::uint64_t kSymbolChunkBytes = 32'768 * sizeof(Elf64_Sym);
constexpr std::uint64_t kLongestSymbol = 4096;
constexpr std::uint64_t kLongestNote = 256;
constexpr std::size_t kLongestName = 400;

bool is_function(const Elf64_Sym& symbol) {
  const int type = ELF64_ST_TYPE(symbol.st_info);
  return (type == STT_FUNC || type == STT_GNU_IFUNC) && symbol.st_shndx != SHN_UNDEF;
}

// Of several that hold an address the narrowest, and of aliases the public one.
bool is_better(const Elf64_Sym& one, const Elf64_Sym& other) {
  const auto demerit = [](const Elf64_Sym& symbol) {
    return std::tuple(symbol.st_size, ELF64_ST_BIND(symbol.st_info) == STB_LOCAL);
  };
  return demerit(one) < demerit(other);
}

std::vector<std::optional<Elf64_Sym>> symbols_at(const ElfFile& file, std::string_view table,
                                                 std::span<const std::uint64_t> addresses) {
  std::vector<std::optional<Elf64_Sym>> found(addresses.size());
  for (std::uint64_t done = 0;; done += kSymbolChunkBytes) {
    const std::string chunk = file.read(table, done, kSymbolChunkBytes);
    for (std::size_t at = 0; at + sizeof(Elf64_Sym) <= chunk.size(); at += sizeof(Elf64_Sym)) {
      Elf64_Sym symbol{};
      std::memcpy(&symbol, &chunk[at], sizeof symbol);
      if (!is_function(symbol)) {
        continue;
      }
      for (auto address = std::ranges::lower_bound(addresses, symbol.st_value);
           address != addresses.end() && *address - symbol.st_value < symbol.st_size; ++address) {
        std::optional<Elf64_Sym>& best = found[address - addresses.begin()];
        best = !best || is_better(symbol, *best) ? symbol : *best;
      }
    }
    if (chunk.size() < kSymbolChunkBytes) {
      return found;
    }
  }
}

std::string without_parameters(std::string name) {
  int depth = 0;
  for (std::size_t at = name.rfind(')'); at != std::string::npos && at > 0; --at) {
    depth += name[at] == ')' ? 1 : 0;
    if (name[at] == '(' && --depth == 0) {
      name.resize(at);
      break;
    }
  }
  return name;
}

}  // namespace

std::string build_id_of(const ElfFile& file) {
  const std::string note = file.read(".note.gnu.build-id", 0, kLongestNote);
  constexpr std::size_t kIdStart = sizeof(Elf64_Nhdr) + sizeof(ELF_NOTE_GNU);
  if (note.size() < kIdStart) {
    return "";
  }
  Elf64_Nhdr header{};
  std::memcpy(&header, note.data(), sizeof header);
  std::string hex;
  for (const char byte : note.substr(kIdStart, header.n_descsz)) {
    hex += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  }
  return hex;
}

std::vector<std::string> functions_at(const ElfFile& file,
                                      std::span<const std::uint64_t> addresses) {
  const bool is_stripped = !file.has_section(".symtab");
  const auto symbols = symbols_at(file, is_stripped ? ".dynsym" : ".symtab", addresses);
  std::map<std::uint64_t, std::string> names;
  std::vector<std::string> functions;
  for (const std::optional<Elf64_Sym>& symbol : symbols) {
    if (symbol && !names.contains(symbol->st_name)) {
      const std::string text =
          file.read(is_stripped ? ".dynstr" : ".strtab", symbol->st_name, kLongestSymbol);
      // A version may follow the name: "main@@VERS_1".
      names[symbol->st_name] =
          function_name(text.substr(0, std::min(text.find('\0'), text.find('@'))));
    }
    functions.push_back(symbol ? names[symbol->st_name] : "");
  }
  return functions;
}

std::string function_name(const std::string& symbol) {
  std::string name = symbol;
  // Otherwise a C function called `f` would be taken for the type float.
  if (symbol.starts_with("_Z")) {
    const std::unique_ptr<char, decltype(&std::free)> demangled(
        abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
    name = demangled ? without_parameters(demangled.get()) : symbol;
  }
  if (name.size() > kLongestName) {
    name.resize(kLongestName);
    name += "…";
  }
  return name;
}

}  // namespace nccltap::cli
