#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "inputs/sources.h"

namespace nccltap {

[[nodiscard]] bool ran_here(const Process& process);

// Those of /proc/PID/stat from the state on, or none if there is no such process.
[[nodiscard]] std::vector<std::string> status_fields_of(std::int64_t pid);

// Tells the processes that have died from those that outlive their launcher, or belong to another
// launcher that shares the folder. Make it after their journals were opened.
class Liveness {
 public:
  // For a process on another host it watches the heartbeat: the first such answer takes a while.
  [[nodiscard]] bool may_still_write(const Source& journal) const;

 private:
  std::chrono::steady_clock::time_point opened_ = std::chrono::steady_clock::now();
};

// How long the journal of a live process can show nothing new to another host, in that folder.
[[nodiscard]] std::chrono::seconds longest_silence_in(const std::filesystem::path& folder);

// Whether the process of any of these journals still runs. For one on another host whose file has
// only just been written, it waits until that grows or has been silent for too long.
[[nodiscard]] bool any_is_running(std::span<const Source* const> journals);

// Whether it ran on this host and has not ended.
[[nodiscard]] bool is_running_here(const Process& process);

}  // namespace nccltap
