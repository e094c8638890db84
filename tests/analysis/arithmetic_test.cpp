#include "analysis/numbers/arithmetic.h"

#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <vector>

#include "catch_compat.h"
#include "model/hash.h"
#include "system/parallel.h"

namespace nccltap::analysis {
namespace {

// Whole numbers, so that their sum is the same in any order.
std::vector<double> numbers_below(std::uint64_t limit, std::size_t count) {
  std::vector<double> values(count);
  for (std::size_t index = 0; index < count; ++index) {
    values[index] = static_cast<double>(hash_combine(count, index) % limit);
  }
  return values;
}

TEST_CASE("workers visit each index once") {
  const int workers = GENERATE(1, 2, 7);
  std::vector<std::atomic<int>> visits(GENERATE(0U, 1U, 5U, 1000U));
  for_each_index(visits.size(), workers, [&](std::size_t index, int) { ++visits[index]; });
  CHECK(std::vector<int>(visits.begin(), visits.end()) == std::vector<int>(visits.size(), 1));
}

TEST_CASE("medians and trimmed means are those of the sorted values") {
  const std::uint64_t limit = GENERATE(1U, 3U, 1'000'000U);
  for (std::size_t count = 1; count < 300; ++count) {
    CAPTURE(limit, count);
    const std::vector<double> values = numbers_below(limit, count);
    std::vector<double> sorted = values;
    std::ranges::sort(sorted);
    REQUIRE(median_of(values) == (sorted[(count - 1) / 2] + sorted[count / 2]) / 2);

    const auto cut = static_cast<std::ptrdiff_t>((count + 5) / 10);
    const double sum = std::accumulate(sorted.begin() + cut, sorted.end() - cut, 0.0);
    REQUIRE(trimmed_mean_of(values) == sum / static_cast<double>(std::ssize(sorted) - (2 * cut)));
  }
}

TEST_CASE("the median of the others leaves one value out") {
  for (std::size_t count = 2; count < 40; ++count) {
    const std::vector<double> values = numbers_below(20, count);
    std::vector<double> reordered = values;
    const MedianOfOthers medians(reordered);
    for (std::ptrdiff_t index = 0; index < std::ssize(values); ++index) {
      CAPTURE(count, index);
      std::vector<double> others = values;
      others.erase(others.begin() + index);
      REQUIRE(medians.without(values[index]) == median_of(others));
    }
  }
}

TEST_CASE("a limit on memory limits the threads") {
  rlimit usual{};
  REQUIRE(::getrlimit(RLIMIT_DATA, &usual) == 0);
  const rlimit low{.rlim_cur = 300 << 20, .rlim_max = usual.rlim_max};
  // Nothing allocates in between.
  const int status = ::setrlimit(RLIMIT_DATA, &low);
  const int workers = worker_count();
  ::setrlimit(RLIMIT_DATA, &usual);
  CHECK(status == 0);
  CHECK(workers == 1);
}

}  // namespace
}  // namespace nccltap::analysis
