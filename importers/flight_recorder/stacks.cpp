#include "importers/flight_recorder/stacks.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "importers/bytes/text.h"

namespace nccltap::importers {
namespace {

// TORCH_FR_CPP_STACK mixes such frames in.
bool is_compiled(std::string_view function, std::string_view path) {
  constexpr std::array<std::string_view, 7> kEndings{".c", ".cc",  ".cpp", ".cu",
                                                     ".h", ".hpp", "??"};
  return contains(function, " ") || contains(function, "::") ||
         std::ranges::any_of(kEndings, [&](auto ending) { return path.ends_with(ending); });
}

}  // namespace

std::optional<StackReader::Line> StackReader::read_line(PlainData::Value frame) {
  const std::string function(data_.text(data_.find(frame, "name")));
  const std::string path(data_.text(data_.find(frame, "filename")));
  const std::int64_t line = data_.integer(data_.find(frame, "line")).value_or(0);
  if (function.empty() || line <= 0 || is_compiled(function, path)) {
    return std::nullopt;
  }
  const auto [found, is_new] =
      function_numbers_.try_emplace({path, function}, std::ssize(function_numbers_) + 1);
  if (is_new) {
    stacks_.files[found->second] = {.path = path, .python_function = function};
  }
  return Line{found->second, line};
}

std::optional<std::int64_t> StackReader::add(PlainData::Value frames) {
  std::vector<Line> lines;
  for (const PlainData::Value& frame : data_.items(frames)) {
    if (const auto* const dictionary = std::get_if<PlainData::Dictionary>(&frame)) {
      const auto [found, is_new] = lines_.try_emplace(dictionary->index);
      std::optional<Line>& line = found->second;
      line = is_new ? read_line(frame) : line;
      if (line) {
        lines.push_back(*line);
      }
    }
  }
  if (lines.empty()) {
    return std::nullopt;
  }
  const auto [found, is_new] =
      stack_numbers_.try_emplace(std::move(lines), std::ssize(stack_numbers_) + 1);
  const std::int64_t number = found->second;
  if (is_new) {
    for (const auto& [function, line] : found->first) {
      stacks_.frames[number].push_back({.file = function, .address = line});
      if (stacks_.files[function].python_function == "batch_isend_irecv") {
        batches_.insert(number);
      }
    }
  }
  return number;
}

}  // namespace nccltap::importers
