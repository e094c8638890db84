#include "exporters/chrome_marks.h"

#include <string>
#include <utility>

namespace nccltap::chrome {
namespace {

struct Look {
  std::string_view category;
  std::string name;
  std::string track;
};

Look look_of(const Mark& mark) {
  if (mark.type == Mark::Type::step) {
    return {.category = "step", .name = "Step " + std::to_string(mark.step), .track = "Steps"};
  }
  if (mark.type == Mark::Type::pause) {
    return {.category = "pause", .name = "Paused", .track = "Pauses"};
  }
  return {.category = "range",
          .name = std::string(mark.path.substr(mark.path.rfind(kRangeSeparator) + 1)),
          .track = "Thread " + std::to_string(mark.thread) + " ranges"};
}

}  // namespace

void MarkTracks::write(std::int64_t pid, const Mark& mark, LaneSpan span) {
  if (mark.type == Mark::Type::memory) {
    write_counters(pid, mark.memory, span.start);
  } else {
    write_slice(pid, mark, span);
  }
}

void MarkTracks::write_slice(std::int64_t pid, const Mark& mark, LaneSpan span) {
  const Look look = look_of(mark);
  const auto [track, is_new] = tracks_.try_emplace({pid, mark.type, mark.thread});
  if (is_new) {
    track->second = events_.add_track(pid);
    events_.name_track(track->second, look.track);
  }
  events_.open_slice(track->second, look.category, json_string(look.name), span.start,
                     span.end - span.start);
  events_.write(mark.is_open ? R"("status":"open")" : R"("status":"ok")");
  events_.text("range", mark.path);
  events_.text("category", name_of(mark.category));
  events_.text("metadata", mark.metadata);
  events_.write("}}");
}

// Apart, since a viewer takes a series that an event lacks for zero.
void MarkTracks::write_counters(std::int64_t pid, const MemoryUse& memory, std::int64_t time) {
  const std::string gpu = memory.device ? "GPU " + std::to_string(*memory.device) : "GPU";
  for (const auto& [name, bytes] :
       {std::pair{" used", memory.used}, std::pair{" allocated", memory.allocated},
        std::pair{" reserved", memory.reserved}, std::pair{" peak", memory.peak}}) {
    if (bytes) {
      events_.open(R"({"ph":"C")", {.pid = pid});
      events_.word("name", gpu + name);
      events_.time("ts", time);
      events_.write(R"(,"args":{"bytes":)" + std::to_string(*bytes) + "}}");
    }
  }
}

}  // namespace nccltap::chrome
