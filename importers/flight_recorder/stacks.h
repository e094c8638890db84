#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "importers/bytes/plain_data.h"
#include "model/program_facts.h"

namespace nccltap::importers {

// Keeps each of a dump's Python stacks once.
class StackReader {
 public:
  explicit StackReader(const PlainData& data) : data_(data) {}

  // From an entry's `frames`. Nothing if none is Python's, as on autograd's threads.
  [[nodiscard]] std::optional<std::int64_t> add(PlainData::Value frames);
  // Whether it passes through batch_isend_irecv.
  [[nodiscard]] bool is_of_batch(std::int64_t stack) const { return batches_.contains(stack); }
  [[nodiscard]] Stacks finish() && { return std::move(stacks_); }

 private:
  // A function's number, and a line in its file.
  using Line = std::pair<std::int64_t, std::uint64_t>;

  [[nodiscard]] std::optional<Line> read_line(PlainData::Value frame);

  const PlainData& data_;
  Stacks stacks_;
  // By dictionary: a pickle holds each frame once, and refers to it from many entries.
  std::unordered_map<std::size_t, std::optional<Line>> lines_;
  std::map<std::pair<std::string, std::string>, std::int64_t> function_numbers_;
  std::map<std::vector<Line>, std::int64_t> stack_numbers_;
  std::set<std::int64_t> batches_;
};

}  // namespace nccltap::importers
