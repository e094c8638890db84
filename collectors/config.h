#pragma once

#include <cstdint>
#include <filesystem>

namespace nccltap {

enum class Level : std::uint8_t { off, basic, detailed, full };
enum class TimingMode : std::uint8_t { automatic, events, poll, kernel, host };
enum class LogLevel : std::uint8_t { quiet, warn, info, debug };

// The settings, which docs/settings.md explains.
struct Config {
  std::filesystem::path folder;
  Level level = Level::basic;
  TimingMode timing = TimingMode::automatic;
  // One launch in 2 to this power is timed.
  unsigned sample_shift = 0;
  bool sample_automatically = false;
  bool export_csv = true;
  bool export_chrome = true;
  bool nvtx = true;
  bool python = true;
  bool health = true;
  bool allow_cycle_counter = true;
  std::uint64_t max_bytes = std::uint64_t{1024} << 20;
};

}  // namespace nccltap
