#pragma once

#include <cstddef>
#include <cstdint>

// What an input may cost. docs/inputs.md states these: change both together.
namespace nccltap::importers::limit {

inline constexpr std::size_t kKibibyte = 1024;
inline constexpr std::size_t kMebibyte = 1024 * kKibibyte;

// A packed file may unpack to this many times its size, or to kUnpackAllowance if that is more.
inline constexpr std::uint64_t kUnpackRatio = 200;
inline constexpr std::uint64_t kUnpackAllowance = 64 * kMebibyte;

inline constexpr std::size_t kCsvRowBytes = kMebibyte;
inline constexpr std::size_t kCsvColumns = 1024;
// Processes in one CSV file, and ranks in one job.
inline constexpr int kRanks = 1 << 20;

// These leave the analysis room to add and subtract: the year 2116, 417 days, and 2^62.
inline constexpr std::int64_t kTimestampNs = std::int64_t{1} << 62;
inline constexpr std::int64_t kDurationNs = std::int64_t{1} << 55;
inline constexpr std::int64_t kCounter = std::int64_t{1} << 62;
// Calls of one process.
inline constexpr std::int64_t kCalls = std::int64_t{1} << 42;

// Of all groups of one trace together, which a few bytes can claim by their sizes alone.
inline constexpr std::size_t kGroupMembers = 16'000'000;

inline constexpr std::size_t kNesting = 64;
// One string, number or run of blanks in JSON.
inline constexpr std::size_t kJsonTokenBytes = 16 * kMebibyte;
// A dump is held in memory while it is read.
inline constexpr std::size_t kDumpBytes = 256 * kMebibyte;
inline constexpr std::size_t kDumpValues = 16'000'000;

}  // namespace nccltap::importers::limit
