#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace nccltap::cli {

// The sections of a 64-bit program or library. Any other file has none, and a pipe or a device is
// not even opened.
class ElfFile {
 public:
  explicit ElfFile(std::filesystem::path path);

  [[nodiscard]] bool has_sections() const { return !sections_.empty(); }
  [[nodiscard]] bool has_section(std::string_view name) const { return sections_.contains(name); }
  // Reads that section alone: PyTorch's libraries are about a gigabyte, mostly GPU code.
  [[nodiscard]] bool section_contains(std::string_view name, std::string_view text) const;
  // A part of that section. Shorter than `size` where the section or the file ends first.
  [[nodiscard]] std::string read(std::string_view name, std::uint64_t offset,
                                 std::uint64_t size) const;

 private:
  struct Section {
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
  };

  std::filesystem::path path_;
  std::map<std::string, Section, std::less<>> sections_;
};

}  // namespace nccltap::cli
