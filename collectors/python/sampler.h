#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "collectors/host_clock.h"
#include "collectors/program/marks.h"
#include "collectors/python/activity.h"
#include "collectors/python/frame_tree.h"
#include "collectors/python/stall_watch.h"
#include "collectors/writer/fact_queue.h"

namespace nccltap::python {

// The thread that samples the training thread's stack, and watches for stalls. It reads only
// through the kernel, and nothing waits for it.
class Sampler {
 public:
  Sampler(Interpreter& interpreter, Activity& activity, const HostClock& clock,
          FactQueue& fact_queue);

  void start();
  // Gives the samples so far to the writer.
  void hand_over();

 private:
  // With the samples themselves, these keep any hour under 1 MB.
  static constexpr std::int64_t kMostSavedBytes = 160'000;
  static constexpr std::int64_t kByteEarnedIn = 10 * kMillisecond;

  void run();
  void sample(std::int64_t now);

  Interpreter& interpreter_;
  Activity& activity_;
  const HostClock& clock_;
  FactQueue& fact_queue_;
  const ProgramMarks& marks_ = ProgramMarks::of_process();
  StackReader reader_;
  StallWatch stalls_;
  Stack stack_;
  std::int64_t last_sample_ = 0;
  // For frames that are not yet on record.
  std::int64_t bytes_left_ = kMostSavedBytes;

  // For the rest, which exit takes too. It is not held while memory is read.
  std::mutex mutex_;
  std::string bytes_;
  journal::BlockBuilder frames_{journal::BlockKind::facts, bytes_};
  journal::BlockBuilder samples_{journal::BlockKind::samples, bytes_};
  FrameTree tree_{frames_};
};

}  // namespace nccltap::python
