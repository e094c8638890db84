#include "cli/elf_file.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <optional>
#include <system_error>
#include <utility>

namespace nccltap::cli {
namespace {

constexpr std::uint64_t kChunkBytes = 1 << 20;

// Shorter than `size` where the file ends first.
std::string read_at(std::ifstream& file, std::uint64_t offset, std::uint64_t size) {
  std::string bytes(size, '\0');
  file.clear();
  file.seekg(static_cast<std::streamoff>(offset));
  file.read(bytes.data(), static_cast<std::streamsize>(size));
  bytes.resize(static_cast<std::size_t>(file.gcount()));
  return bytes;
}

template <typename Header>
std::optional<Header> read_header(std::ifstream& file, std::uint64_t offset) {
  const std::string bytes = read_at(file, offset, sizeof(Header));
  if (bytes.size() != sizeof(Header)) {
    return std::nullopt;
  }
  Header header{};
  std::memcpy(&header, bytes.data(), sizeof header);
  return header;
}

}  // namespace

ElfFile::ElfFile(std::filesystem::path path) : path_(std::move(path)) {
  // Only a regular file has a size. Those of /proc, which can block, claim to be empty.
  std::error_code has_no_size;
  if (std::filesystem::file_size(path_, has_no_size) == 0 || has_no_size) {
    return;
  }
  std::ifstream file(path_, std::ios::binary);
  const auto elf = read_header<Elf64_Ehdr>(file, 0);
  if (!elf || std::memcmp(elf->e_ident, ELFMAG, SELFMAG) != 0 ||
      elf->e_ident[EI_CLASS] != ELFCLASS64) {
    return;
  }
  const auto section_at = [&](std::uint64_t index) {
    return read_header<Elf64_Shdr>(file, elf->e_shoff + index * sizeof(Elf64_Shdr));
  };
  const auto name_table = section_at(elf->e_shstrndx);
  if (!name_table) {
    return;
  }
  const std::string names =
      read_at(file, name_table->sh_offset, std::min(name_table->sh_size, kChunkBytes));
  for (std::uint64_t index = 0; index < elf->e_shnum; ++index) {
    const auto section = section_at(index);
    if (section && section->sh_name < names.size()) {
      sections_[&names[section->sh_name]] = {section->sh_offset, section->sh_size};
    }
  }
}

std::string ElfFile::read(std::string_view name, std::uint64_t offset, std::uint64_t size) const {
  const auto found = sections_.find(name);
  if (found == sections_.end() || offset >= found->second.size) {
    return "";
  }
  std::ifstream file(path_, std::ios::binary);
  return read_at(file, found->second.offset + offset, std::min(size, found->second.size - offset));
}

bool ElfFile::section_contains(std::string_view name, std::string_view text) const {
  const auto found = sections_.find(name);
  if (found == sections_.end()) {
    return false;
  }
  const Section& section = found->second;
  std::ifstream file(path_, std::ios::binary);
  for (std::uint64_t done = 0; done < section.size && file; done += kChunkBytes) {
    const std::uint64_t with_overlap = std::min(kChunkBytes + text.size(), section.size - done);
    if (read_at(file, section.offset + done, with_overlap).find(text) != std::string::npos) {
      return true;
    }
  }
  return false;
}

}  // namespace nccltap::cli
