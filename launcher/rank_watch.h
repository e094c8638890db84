#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <span>

#include "inputs/sources.h"
#include "model/descriptor.h"
#include "model/numbers.h"

namespace nccltap {

// What `run` knows of how a job ends, and its ranks cannot, since they install no signal handler:
// whether it was told to stop, and which signal killed each. They meet in a private folder.
class RankWatch {
 public:
  // About as long as a PyTorch process takes to free its memory.
  static constexpr std::int64_t kLookEvery = 25 * kMillisecond;

  RankWatch();
  RankWatch(const RankWatch&) = delete;
  RankWatch& operator=(const RankWatch&) = delete;
  ~RankWatch();

  // Empty if none could be made.
  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

  // Deaths that are noted from now on do not count.
  void tell_of_stop();
  // A rank's status can be read only from when it begins to die until its launcher collects it. So
  // call this at each SIGCHLD, which a rank's start and end send, and every kLookEvery meanwhile.
  void note_deaths();

  // Adds them to the journals of this host's killed ranks, and returns whether there were any.
  [[nodiscard]] bool record_deaths(std::span<const Source> journals) const;

 private:
  struct Death {
    std::int64_t time_ns = 0;
    // As waitpid gives it.
    int status = 0;
  };

  std::filesystem::path folder_;
  Descriptor events_;
  bool was_told_to_stop_ = false;
  // By pid.
  std::set<std::int64_t> alive_;
  std::map<std::int64_t, Death> deaths_;
};

}  // namespace nccltap
