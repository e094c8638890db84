#pragma once

#include <string>

namespace nccltap {

// A rank's side of the folder that it shares with `nccltap run`. Without `run` it does nothing.
class RunLink {
 public:
  RunLink();

  // Makes the kernel tell `run` when this process ends, however it does.
  void announce() const;
  // True once, after `run` was told to stop the job.
  [[nodiscard]] bool take_stop();

 private:
  std::string folder_;
  // Empty once it has been seen.
  std::string stop_entry_;
};

}  // namespace nccltap
