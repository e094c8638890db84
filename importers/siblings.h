#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

// Profiler traces and dumps carry no id of their job, so which belong together must be inferred.
namespace nccltap::importers {

struct Sibling {
  // Files with the same value, such as those in one folder, are presumed to be of one job.
  std::string series;
  std::optional<int> rank;
  std::optional<int> world_size;
  std::optional<std::int64_t> time_ns;
};

// The indices of each job's files. No job has a rank twice: a series that does is cut at its
// longest pauses. Series with different ranks, one world size and near times are joined.
[[nodiscard]] std::vector<std::vector<std::size_t>> group_into_jobs(std::span<const Sibling> files);

// The numbers in a file's name, the likeliest to be its rank first: one after `rank`, then from the
// last to the first.
[[nodiscard]] std::vector<int> rank_candidates_in(const std::filesystem::path& file);

// Only a number after `rank`.
[[nodiscard]] std::optional<int> rank_named_in(const std::filesystem::path& file);

}  // namespace nccltap::importers
