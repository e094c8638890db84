#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// What a job says of itself between its NCCL calls. Journals store these enumerations' numbers:
// append only.
namespace nccltap {

enum class Category : std::uint8_t {
  none,
  forward,
  backward,
  optimizer,
  communication,
  memory,
  data,
};

// Empty for `none`, and for a number that this version does not know.
[[nodiscard]] std::string_view name_of(Category category);
// As 0xRRGGBB.
[[nodiscard]] std::uint32_t colour_of(Category category);

// Between the names in a range's path, outermost first.
inline constexpr char kRangeSeparator = '/';

// Bytes of one GPU's memory.
struct MemoryUse {
  std::optional<int> device;
  // By all processes, as the driver counts it.
  std::optional<std::int64_t> used;
  // By the job's allocator: in tensors, held from the driver, and the most ever in tensors.
  std::optional<std::int64_t> allocated;
  std::optional<std::int64_t> reserved;
  std::optional<std::int64_t> peak;
};

// Times are Unix nanoseconds on the process's own host.
struct Mark {
  enum class Type : std::uint8_t { range, step, pause, memory };

  Type type = Type::range;
  std::int64_t start_ns = 0;
  // 0 for memory. What was still open when the record ends lasts until then.
  std::int64_t dur_ns = 0;
  bool is_open = false;

  // Of a range. The texts live until the next mark is given.
  std::int64_t thread = 0;
  Category category = Category::none;
  std::string_view path;
  std::string_view metadata;

  std::int64_t step = 0;
  MemoryUse memory;
};

}  // namespace nccltap
