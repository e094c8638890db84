#pragma once

namespace nccltap::probe {

// What the stand-in's AllReduce takes as its send buffer: the work to put on the stream.
class StandInWork {
 public:
  virtual ~StandInWork() = default;
  virtual void launch(void* stream) const = 0;
};

}  // namespace nccltap::probe
