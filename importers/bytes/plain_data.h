#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "importers/bytes/byte_stream.h"

namespace nccltap::importers {

// Numbers, texts, lists and dictionaries, from JSON or a pickle. Values refer to containers by
// number, so the sharing and cycles that a pickle can express cost nothing.
class PlainData {
 public:
  struct Text {
    std::size_t index = 0;
  };
  struct List {
    std::size_t index = 0;
  };
  // Keys and values alternate.
  struct Dictionary {
    std::size_t index = 0;
  };
  using Value = std::variant<std::monostate, std::int64_t, double, Text, List, Dictionary>;

  explicit PlainData(std::filesystem::path file) : file_(std::move(file)) {}

  [[nodiscard]] Text add_text(std::string_view text);
  [[nodiscard]] List add_list() { return {add_container()}; }
  [[nodiscard]] Dictionary add_dictionary() { return {add_container()}; }
  // False if `container` is none.
  bool append(Value container, std::span<const Value> values);

  // Each of these gives nothing for a value of another type. Numbers may be spelled as texts.
  [[nodiscard]] std::optional<std::int64_t> integer(Value value) const;
  [[nodiscard]] std::optional<double> real(Value value) const;
  [[nodiscard]] std::string_view text(Value value) const;
  [[nodiscard]] std::span<const Value> items(Value list) const;
  [[nodiscard]] std::span<const Value> keys_and_values(Value dictionary) const;
  [[nodiscard]] Value find(Value dictionary, std::string_view key) const;

  // Throws InputError beyond limit::kDumpValues.
  void count_values(std::size_t count);
  [[nodiscard]] const std::filesystem::path& file() const { return file_; }

  Value root;

 private:
  std::size_t add_container();
  // A small pickle can name one large value a million times, so reading has a limit too.
  void count_reads(std::size_t count) const;

  std::filesystem::path file_;
  std::vector<std::string> texts_;
  std::vector<std::vector<Value>> containers_;
  std::size_t values_ = 0;
  std::size_t text_bytes_ = 0;
  mutable std::size_t reads_ = 0;
};

[[nodiscard]] PlainData read_json_data(ByteStream& bytes, const std::filesystem::path& file);

}  // namespace nccltap::importers
