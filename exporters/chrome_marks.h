#pragma once

#include <cstdint>
#include <map>
#include <tuple>

#include "exporters/chrome_events.h"
#include "exporters/lanes.h"
#include "model/marks.h"

namespace nccltap::chrome {

// Draws a track of nested ranges for each thread, one each of steps and pauses, and counters of
// memory.
class MarkTracks {
 public:
  explicit MarkTracks(Events& events) : events_(events) {}

  // `span` is the mark's time in the trace.
  void write(std::int64_t pid, const Mark& mark, LaneSpan span);

 private:
  void write_slice(std::int64_t pid, const Mark& mark, LaneSpan span);
  void write_counters(std::int64_t pid, const MemoryUse& memory, std::int64_t time);

  Events& events_;
  std::map<std::tuple<std::int64_t, Mark::Type, std::int64_t>, TrackId> tracks_;
};

}  // namespace nccltap::chrome
