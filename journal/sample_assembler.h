#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "journal/records.h"
#include "model/python_frames.h"

namespace nccltap::journal {

// Visits records, and keeps those that HostSamples are made of.
struct SampleAssembler {
  void operator()(const Function& function);
  void operator()(const FrameNode& node);
  void operator()(const Sample& sample);

  // The Identity's start.
  std::int64_t origin_ns = 0;
  HostSamples made;
};

// Turns the blocks of a process's last stall into facts.
class StallAssembler {
 public:
  void take(std::string_view payload);
  // `end` is when the record ends, in the process's time.
  void append_to(std::vector<Fact>& facts, std::int64_t origin_ns, Field end);

 private:
  struct ReadSnapshot {
    Snapshot record;
    Field until = 0;
    SampleAssembler threads;
  };

  void begin(const Snapshot& record);
  void end_reading(Field time);

  std::optional<ReadSnapshot> reading_;
  std::optional<ReadSnapshot> latest_;
  // Of those before the latest.
  std::optional<ReadSnapshot> longest_;
};

}  // namespace nccltap::journal
