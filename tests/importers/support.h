#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "importers/import.h"

namespace nccltap::importers::test {

inline constexpr std::int64_t kEpochNs = 1'758'581'237'000'000'000;

// A temporary folder, removed with all that is in it.
class Folder {
 public:
  Folder();
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder();

  std::filesystem::path write(const std::string& name, std::string_view content);
  // Of all files written so far.
  [[nodiscard]] Imported import() const;
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  std::vector<std::filesystem::path> files_;
};

// From the start. Their texts are left out, since they would not outlive the call.
[[nodiscard]] std::vector<Row> rows_of(const ImportedProcess& imported);
[[nodiscard]] std::vector<std::optional<std::int64_t>> seqs_of(const ImportedProcess& imported);

// The message with which a file of that content is refused, without its folder.
[[nodiscard]] std::string refusal_of(const std::string& name, std::string_view content);

[[nodiscard]] std::string gzipped(std::string_view content);
[[nodiscard]] std::string zstd_packed(std::string_view content);
[[nodiscard]] std::string replaced(std::string text, std::string_view from, std::string_view to);
[[nodiscard]] std::string joined(const std::vector<std::string>& parts, std::string_view separator);

}  // namespace nccltap::importers::test
