#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "exporters/lanes.h"
#include "exporters/output_file.h"
#include "exporters/text.h"
#include "model/numbers.h"

namespace nccltap::chrome {

// Where a viewer draws an event.
struct TrackId {
  std::int64_t pid = 0;
  std::int64_t tid = 0;
};

struct Slice {
  TrackId track;
  LaneSpan span;
};

// The JSON of a trace's events.
class Events {
 public:
  explicit Events(OutputFile& file) : file_(file) {}

  void write(std::string_view json) { file_.write(json); }

  // `opening` is the brace and the first members. The caller closes it.
  void open(std::string_view opening, TrackId track) {
    file_.write(is_first_ ? "\n" : ",\n");
    is_first_ = false;
    file_.write(opening);
    file_.write(R"(,"pid":)");
    file_.write_number(track.pid);
    file_.write(R"(,"tid":)");
    file_.write_number(track.tid);
  }

  // Leaves the arguments open, before the first.
  void open_slice(TrackId track, std::string_view category, std::string_view name_in_json,
                  std::int64_t start, std::int64_t length) {
    open(R"({"ph":"X")", track);
    word("cat", category);
    file_.write(R"(,"name":)");
    file_.write(name_in_json);
    time("ts", start);
    time("dur", length);
    file_.write(R"(,"args":{)");
  }

  void metadata(std::string_view name, TrackId track, std::string_view key, std::string_view json) {
    open(R"({"ph":"M")", track);
    word("name", name);
    file_.write(R"(,"args":{")");
    file_.write(key);
    file_.write("\":");
    file_.write(json);
    file_.write("}}");
  }

  [[nodiscard]] TrackId add_track(std::int64_t pid) { return {.pid = pid, .tid = next_tid_++}; }

  void name_track(TrackId track, std::string_view title) {
    metadata("thread_name", track, "name", json_string(title));
  }

  // Each end binds to the slice that is on its track at its time. `kind` is the members `cat` and
  // `name`, each after a comma.
  void flow(std::string_view kind, TrackId from, std::int64_t from_ns, TrackId to,
            std::int64_t to_ns) {
    ++flows_;
    write_flow_end(R"({"ph":"s")", kind, from, from_ns);
    write_flow_end(R"({"ph":"f","bp":"e")", kind, to, to_ns);
  }

  void key(std::string_view name) {
    file_.write(",\"");
    file_.write(name);
    file_.write("\":");
  }

  template <typename Number>
  void number(std::string_view name, const std::optional<Number>& value) {
    if (value) {
      key(name);
      file_.write_number(*value);
    }
  }

  // One of our own, which needs no escapes.
  void word(std::string_view name, std::string_view value) {
    key(name);
    file_.write('"');
    file_.write(value);
    file_.write('"');
  }

  void text(std::string_view name, std::string_view value) {
    if (!value.empty()) {
      key(name);
      file_.write(json_string(value));
    }
  }

  // Microseconds, to the nanosecond.
  void time(std::string_view name, std::int64_t ns) {
    key(name);
    write_time(ns);
  }

 private:
  // From above any process, since viewers take equal numbers for a main thread.
  static constexpr std::int64_t kFirstMadeUpTid = std::int64_t{1} << 23;

  void write_flow_end(std::string_view opening, std::string_view kind, TrackId track,
                      std::int64_t ns) {
    open(opening, track);
    file_.write(kind);
    file_.write(R"(,"id":)");
    file_.write_number(flows_);
    time("ts", ns);
    file_.write('}');
  }

  void write_time(std::int64_t ns) {
    if (ns < 0) {
      file_.write('-');
      ns = -ns;
    }
    file_.write_number(ns / kMicrosecond);
    const std::int64_t fraction = ns % kMicrosecond;
    file_.write(
        std::string_view(".00").substr(0, 1 + (fraction < 100 ? 1 : 0) + (fraction < 10 ? 1 : 0)));
    file_.write_number(fraction);
  }

  OutputFile& file_;
  std::int64_t next_tid_ = kFirstMadeUpTid;
  std::int64_t flows_ = 0;
  bool is_first_ = true;
};

}  // namespace nccltap::chrome
