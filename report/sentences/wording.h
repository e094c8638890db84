#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

// Numbers and lists as the findings' sentences write them.
namespace nccltap::report {

// "850 ns", "20.1 ms", "3.5 min".
[[nodiscard]] std::string duration_text(double nanoseconds);
// "512 B", "4 MiB".
[[nodiscard]] std::string bytes_text(std::int64_t bytes);
// "12%" for 0.12.
[[nodiscard]] std::string percent_text(double share);
// To three significant digits, or as a whole number from 100 up.
[[nodiscard]] std::string number_text(double value);
// "1 rank", "3 ranks".
[[nodiscard]] std::string count_text(std::int64_t count, std::string_view noun);
// "0-3, 9 and 14" for ascending numbers. A long list ends in "and 12 more".
[[nodiscard]] std::string ranges_text(std::span<const int> numbers);
// "rank 3", "ranks 0-3 and 9".
[[nodiscard]] std::string ranks_text(std::span<const int> ranks);
// The same, but "4088 ranks" where the list would be long.
[[nodiscard]] std::string few_ranks_text(std::span<const int> ranks);
// "a, b and c". A long list ends in "and 12 more".
[[nodiscard]] std::string list_text(std::span<const std::string> items);
[[nodiscard]] std::string capitalised(std::string text);

}  // namespace nccltap::report
