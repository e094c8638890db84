#include "symbols/program_file.h"

#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <system_error>
#include <utility>

namespace nccltap {
namespace {

constexpr std::size_t kLongestName = 400;
// Of namespaces and blocks in one another. Only a damaged file has more.
constexpr int kDeepestScope = 256;

constexpr Dwfl_Callbacks kSearch{.find_debuginfo = dwfl_standard_find_debuginfo};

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

// Demangled, and without its parameters.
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

// Of several that hold an address the narrowest, and of aliases the public one.
bool is_better(const GElf_Sym& one, const GElf_Sym& other) {
  const auto demerit = [](const GElf_Sym& symbol) {
    return std::pair(symbol.st_size, GELF_ST_BIND(symbol.st_info) == STB_LOCAL);
  };
  return demerit(one) < demerit(other);
}

// The positions of the ascending addresses that lie from `low` up to `high`.
std::pair<std::size_t, std::size_t> positions_within(std::span<const std::uint64_t> addresses,
                                                     std::uint64_t low, std::uint64_t high) {
  return {std::ranges::lower_bound(addresses, low) - addresses.begin(),
          std::ranges::lower_bound(addresses, high) - addresses.begin()};
}

// Outermost first. libdw's own search looks only inside scopes that hold the address. But clang
// puts functions in namespaces, and GCC puts a lambda in the function that defines it.
bool find_scopes(Dwarf_Die& parent, Dwarf_Addr address, std::vector<Dwarf_Die>& scopes, int depth) {
  Dwarf_Die child{};
  for (int status = depth < kDeepestScope ? dwarf_child(&parent, &child) : 1; status == 0;
       status = dwarf_siblingof(&child, &child)) {
    const bool holds_it = dwarf_haspc(&child, address) > 0;
    if (holds_it) {
      scopes.push_back(child);
    }
    if (find_scopes(child, address, scopes, depth + 1) || holds_it) {
      return true;
    }
  }
  return false;
}

std::string function_of(Dwarf_Die& scope) {
  for (const unsigned name : {DW_AT_linkage_name, DW_AT_name}) {
    Dwarf_Attribute attribute{};
    if (const char* text = dwarf_formstring(dwarf_attr_integrate(&scope, name, &attribute))) {
      return function_name(text);
    }
  }
  return "";
}

Dwarf_Word number_of(Dwarf_Die& scope, unsigned name) {
  Dwarf_Attribute attribute{};
  Dwarf_Word number = 0;
  dwarf_formudata(dwarf_attr(&scope, name, &attribute), &number);
  return number;
}

std::vector<SourceLine> lines_in(Dwarf_Die& unit, Dwarf_Addr address) {
  Dwarf_Attribute attribute{};
  const char* const folder = dwarf_formstring(dwarf_attr(&unit, DW_AT_comp_dir, &attribute));
  const auto source_of = [folder](const char* file, Dwarf_Word line) -> std::string {
    if (file == nullptr || line == 0) {
      return "";
    }
    return (std::filesystem::path(folder != nullptr ? folder : "") / file).native() + ':' +
           std::to_string(line);
  };
  Dwarf_Line* const line = dwarf_getsrc_die(&unit, address);
  int number = 0;
  dwarf_lineno(line, &number);
  std::vector<SourceLine> lines{
      {.source = source_of(dwarf_linesrc(line, nullptr, nullptr), number)}};

  Dwarf_Files* files = nullptr;
  dwarf_getsrcfiles(&unit, &files, nullptr);
  std::vector<Dwarf_Die> scopes;
  find_scopes(unit, address, scopes, 0);
  std::ranges::reverse(scopes);
  for (Dwarf_Die& scope : scopes) {
    if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine) {
      lines.back().function = function_of(scope);
      const char* file = dwarf_filesrc(files, number_of(scope, DW_AT_call_file), nullptr, nullptr);
      lines.push_back({.source = source_of(file, number_of(scope, DW_AT_call_line))});
    }
  }
  return lines;
}

}  // namespace

ProgramFile::ProgramFile(const std::filesystem::path& path)
    : session_(dwfl_begin(&kSearch), dwfl_end) {
  // Only a regular file has a size. Those of /proc, which can block, claim to be empty.
  std::error_code has_no_size;
  if (std::filesystem::file_size(path, has_no_size) == 0 || has_no_size) {
    return;
  }
  // With no bias, so that addresses are those of the file.
  module_ = dwfl_report_elf(session_.get(), path.c_str(), path.c_str(), -1, 0, true);
  dwfl_report_end(session_.get(), nullptr, nullptr);
}

bool ProgramFile::is_static_program() const {
  return !section(".text").empty() && section(".interp").empty();
}

bool ProgramFile::holds_its_own_nccl() const {
  // Part of the format of NCCL's log lines, which survives stripping.
  const std::string_view names = section(".dynstr");
  return names.find("libnccl.so") == std::string_view::npos &&
         names.find("librccl") == std::string_view::npos &&
         section(".rodata").find("] NCCL INFO ") != std::string_view::npos;
}

std::string ProgramFile::build_id() const {
  const unsigned char* bytes = nullptr;
  GElf_Addr address = 0;
  const int length = dwfl_module_build_id(module_, &bytes, &address);
  std::string hex;
  for (int index = 0; index < length; ++index) {
    hex += fmt::format("{:02x}", bytes[index]);
  }
  return hex;
}

// One pass over the table, where libdw's own look-up makes one for each address.
std::vector<std::string> ProgramFile::functions_at(std::span<const std::uint64_t> addresses) const {
  // Some distributions set this, and libdw would then send build ids to a server and wait for it.
  // Not in the constructor: opening a file must not change what a child inherits.
  unsetenv("DEBUGINFOD_URLS");
  std::vector<std::pair<const char*, GElf_Sym>> best(addresses.size());
  const int symbols = dwfl_module_getsymtab(module_);
  for (int index = 0; index < symbols; ++index) {
    GElf_Sym symbol{};
    GElf_Addr start = 0;
    const char* const name =
        dwfl_module_getsym_info(module_, index, &symbol, &start, nullptr, nullptr, nullptr);
    const int type = GELF_ST_TYPE(symbol.st_info);
    if (name == nullptr || (type != STT_FUNC && type != STT_GNU_IFUNC) ||
        symbol.st_shndx == SHN_UNDEF) {
      continue;
    }
    for (auto [at, end] = positions_within(addresses, start, start + symbol.st_size); at < end;
         ++at) {
      if (best[at].first == nullptr || is_better(symbol, best[at].second)) {
        best[at] = {name, symbol};
      }
    }
  }
  std::vector<std::string> functions;
  for (const auto& [name, symbol] : best) {
    // A version may follow the name: "main@@VERS_1".
    const std::string text = name != nullptr ? name : "";
    functions.push_back(function_name(text.substr(0, text.find('@'))));
  }
  return functions;
}

std::vector<std::vector<SourceLine>> ProgramFile::lines_at(
    std::span<const std::uint64_t> addresses,
    std::chrono::steady_clock::time_point deadline) const {
  std::vector<std::vector<SourceLine>> lines(addresses.size());
  const auto has_time = [deadline] { return std::chrono::steady_clock::now() < deadline; };
  Dwarf_Addr bias = 0;
  Dwarf_Die* unit = nullptr;
  // By each unit's own ranges: clang writes no index of them.
  while (!addresses.empty() && has_time() &&
         (unit = dwfl_module_nextcu(module_, unit, &bias)) != nullptr) {
    Dwarf_Addr base = 0;
    Dwarf_Addr low = 0;
    Dwarf_Addr high = 0;
    for (std::ptrdiff_t next = 0; (next = dwarf_ranges(unit, next, &base, &low, &high)) > 0;) {
      // The linker puts the code that it has discarded at 0.
      for (auto [at, end] = positions_within(addresses, low + bias, high + bias);
           low != 0 && at < end && has_time(); ++at) {
        lines[at] = lines_in(*unit, addresses[at] - bias);
      }
    }
  }
  return lines;
}

std::string_view ProgramFile::section(std::string_view name) const {
  GElf_Addr bias = 0;
  Elf* const elf = dwfl_module_getelf(module_, &bias);
  std::size_t names = 0;
  elf_getshdrstrndx(elf, &names);
  for (Elf_Scn* found = nullptr; (found = elf_nextscn(elf, found)) != nullptr;) {
    GElf_Shdr header{};
    gelf_getshdr(found, &header);
    if (const char* own = elf_strptr(elf, names, header.sh_name); own != nullptr && own == name) {
      const Elf_Data* const data = elf_rawdata(found, nullptr);
      return data != nullptr && data->d_buf != nullptr
                 ? std::string_view(static_cast<const char*>(data->d_buf), data->d_size)
                 : "";
    }
  }
  return "";
}

std::optional<std::filesystem::path> gpu_library_of_pytorch(const std::filesystem::path& folder) {
  for (const char* name : {"lib/libtorch_cuda.so", "lib/libtorch_hip.so"}) {
    if (std::error_code unreadable; std::filesystem::exists(folder / name, unreadable)) {
      return folder / name;
    }
  }
  return std::nullopt;
}

}  // namespace nccltap
