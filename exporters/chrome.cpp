#include "exporters/chrome.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "exporters/digits.h"
#include "exporters/lanes.h"
#include "exporters/text.h"
#include "model/numbers.h"

namespace nccltap {
namespace {

using chrome::Lanes;
using chrome::Span;

// Tracks are numbered from above any process, since viewers take equal numbers for a main thread.
constexpr std::int64_t kFirstMadeUpTid = std::int64_t{1} << 23;
// A viewer hides a slice without length, and binds no flow to it.
constexpr std::int64_t kShortestSlice = 1;

// Imported rows can hold any time. Within this bound, sums of three cannot overflow.
constexpr std::int64_t kFarthest = std::int64_t{1} << 61;
// The rows of one launch come close together, if not always one after another.
constexpr std::size_t kMostRememberedLaunches = 64;

struct Slice {
  std::int64_t tid = 0;
  Span span;
};

struct Track {
  std::string name;
  Lanes lanes;
  std::vector<std::int64_t> tids;
  std::map<std::int64_t, Slice> shared_launches;
};

// What a viewer shows as a process.
struct Rank {
  std::int64_t pid = 0;
  std::map<std::int64_t, Track> threads;
  std::map<std::tuple<std::optional<int>, std::uint64_t>, Track> streams;
};

std::string rank_title(const Process& process, std::optional<int> rank) {
  std::string title = rank ? "Rank " + std::to_string(*rank) : "Unknown rank";
  if (!process.host.empty()) {
    title += " on " + process.host;
  }
  if (process.pid) {
    title += ", pid " + std::to_string(*process.pid);
  }
  return title;
}

using GpuNames = std::map<std::optional<int>, std::string>;

GpuNames gpu_names_of(const Process& process) {
  GpuNames names;
  for (const Fact& known : process.facts) {
    if (known.name == fact::kGpu) {
      names.try_emplace(known.device, known.value);
    }
  }
  return names;
}

std::string stream_title(const GpuNames& gpus, std::optional<int> device, std::uint64_t stream) {
  std::string title = device ? "GPU " + std::to_string(*device) : "GPU";
  if (const auto gpu = gpus.find(device); gpu != gpus.end()) {
    title += " (" + gpu->second + ")";
  }
  return title + (stream == 0 ? " default stream" : " stream 0x" + to_hex(stream));
}

std::string comm_members_of(const Communicator& comm) {
  const std::string id = R"(,"comm":)" + json_string(name_of_comm(comm.id));
  return comm.name.empty() ? id : id + R"(,"comm_name":)" + json_string(comm.name);
}

std::int64_t bounded(std::int64_t ns) {
  return std::clamp(ns, -kFarthest, kFarthest);
}

std::int64_t bounded_difference(std::int64_t later, std::int64_t earlier) {
  std::int64_t difference = 0;
  if (__builtin_sub_overflow(later, earlier, &difference)) {
    return later < earlier ? -kFarthest : kFarthest;
  }
  return bounded(difference);
}

// An unfinished call or launch lasts until the end of the record.
std::int64_t length_of(const Process& process, const Row& row, std::int64_t start,
                       std::optional<std::int64_t> duration) {
  if (!duration && is_unfinished(row.status)) {
    duration = bounded_difference(process.heartbeat_ns.value_or(start), start);
  }
  return std::max(bounded(duration.value_or(0)), kShortestSlice);
}

}  // namespace

class ChromeWriter::Trace {
 public:
  Trace(OutputFile& file, std::int64_t origin_ns) : file_(file), origin_ns_(origin_ns) {
    file_.write(R"({"traceEvents":[)");
  }

  void write_row(const Process& process, const Row& row, std::int64_t shift_ns) {
    const auto span_of = [&](std::int64_t start_ns, std::optional<std::int64_t> duration) {
      const std::int64_t start =
          bounded(bounded_difference(start_ns, origin_ns_) + bounded(shift_ns));
      return Span{start, start + length_of(process, row, start_ns, duration)};
    };
    Rank& rank = rank_of(process, global_rank_of(process, row));
    std::optional<Slice> call;
    // A replay was never called.
    if (row.host_start_ns && !row.replay) {
      call = write_call(process, rank, row, span_of(*row.host_start_ns, row.host_dur_ns));
    }
    if (!row.gpu_start_ns) {
      return;
    }
    const Slice launch =
        write_launch(process, rank, row, span_of(*row.gpu_start_ns, row.gpu_dur_ns));
    if (call && call->span.start <= launch.span.start) {
      ++flows_;
      write_flow_end(R"({"ph":"s")", rank, *call);
      write_flow_end(R"({"ph":"f","bp":"e")", rank, launch);
    }
  }

  void finish(std::string_view note) {
    file_.write("\n],\"otherData\":{\"producer\":");
    file_.write(json_string("nccltap " + std::string(version())));
    file_.write(R"(,"origin_unix_ns":")");
    file_.write_number(origin_ns_);
    file_.write('"');
    text_member("note", note);
    file_.write("}}\n");
  }

 private:
  Rank& rank_of(const Process& process, std::optional<int> global_rank) {
    const auto [place, is_new] = ranks_.try_emplace({&process, global_rank});
    Rank& rank = place->second;
    if (is_new) {
      // Real pids repeat across hosts, and 0 is special to viewers.
      rank.pid = static_cast<std::int64_t>(ranks_.size());
      write_metadata("process_name", rank, 0, "name",
                     json_string(rank_title(process, global_rank)));
      write_metadata("process_sort_index", rank, 0, "sort_index",
                     std::to_string(global_rank.value_or(-1)));
    }
    return rank;
  }

  Slice write_call(const Process& process, Rank& rank, const Row& row, Span span) {
    const std::int64_t thread = row.thread.value_or(process.pid.value_or(0));
    Track& track = rank.threads[thread];
    if (track.name.empty()) {
      track.name = "Thread " + std::to_string(thread);
    }
    const Slice slice = place(rank, track, span, 0);
    open_slice(rank, slice, "call", name_in_json(row));
    write_call_arguments(row);
    file_.write("}}");
    return slice;
  }

  Slice write_launch(const Process& process, Rank& rank, const Row& row, Span span) {
    Track& track = stream_track(process, rank, row);
    const bool is_shared = row.launch && row.launch_ops > 1;
    if (is_shared) {
      const auto drawn = track.shared_launches.find(row.launch.value_or(0));
      if (drawn != track.shared_launches.end()) {
        return drawn->second;
      }
    }
    const Slice slice = place(rank, track, span, row.uncertainty_ns.value_or(0));
    if (is_shared) {
      if (track.shared_launches.size() == kMostRememberedLaunches) {
        track.shared_launches.erase(track.shared_launches.begin());
      }
      track.shared_launches.emplace(row.launch.value_or(0), slice);
    }
    open_slice(rank, slice, "gpu", is_shared ? group_name(row) : name_in_json(row));
    write_launch_arguments(row, is_shared);
    file_.write("}}");
    return slice;
  }

  Track& stream_track(const Process& process, Rank& rank, const Row& row) {
    const std::optional<int> device = row.comm != nullptr ? row.comm->device : std::nullopt;
    const std::uint64_t stream = row.stream.value_or(0);
    Track& track = rank.streams[{device, stream}];
    if (track.name.empty()) {
      const auto [gpus, is_new] = gpu_names_.try_emplace(&process);
      if (is_new) {
        gpus->second = gpu_names_of(process);
      }
      track.name = stream_title(gpus->second, device, stream);
    }
    return track;
  }

  Slice place(const Rank& rank, Track& track, Span span, std::int64_t slack) {
    const Lanes::Place found = track.lanes.place(span, slack);
    if (found.lane == track.tids.size()) {
      track.tids.push_back(next_tid_++);
      const std::string suffix = found.lane == 0 ? "" : " (" + std::to_string(found.lane + 1) + ")";
      write_metadata("thread_name", rank, track.tids.back(), "name",
                     json_string(track.name + suffix));
    }
    return {.tid = track.tids[found.lane], .span = found.span};
  }

  std::string_view name_in_json(const Row& row) {
    if (row.other_op.empty()) {
      name_.assign(1, '"').append(name_of(row.op)).append(1, '"');
    } else {
      name_ = json_string(row.other_op);
    }
    return name_;
  }

  std::string_view group_name(const Row& row) {
    const std::string first(row.kind == Kind::p2p ? "Send/Recv" : row.op_name());
    name_ = json_string(first + " group of " + std::to_string(row.launch_ops.value_or(1)));
    return name_;
  }

  void write_call_arguments(const Row& row) {
    file_.write_number(row.id);
    write_operation(row);
    number_member("count", row.count);
    if (row.dtype) {
      word_member("dtype", name_of(*row.dtype));
    }
    if (row.redop) {
      word_member("redop", name_of(*row.redop));
    }
    number_member("root", row.root);
    text_member("info", row.info);
    text_member("range", row.range);
    number_member("step", row.step);
    write_outcome(row);
  }

  void write_launch_arguments(const Row& row, bool is_shared) {
    file_.write_number(row.id);
    if (is_shared) {
      number_member("launch_ops", row.launch_ops);
    } else {
      write_operation(row);
    }
    number_member("replay", row.replay);
    // JSON has no word for infinity.
    if (row.busbw_gbs && std::isfinite(*row.busbw_gbs)) {
      std::array<char, digits::kRoom> text{};
      open_member("busbw_gbs");
      file_.write({text.data(), digits::put_rounded(text.data(), *row.busbw_gbs)});
    }
    number_member("uncertainty_ns", row.uncertainty_ns);
    text_member("algo", row.algo);
    text_member("proto", row.proto);
    if (!row.gpu_dur_ns && !is_unfinished(row.status)) {
      word_member("duration", "unknown");
    }
    write_outcome(row);
  }

  void write_operation(const Row& row) {
    if (row.comm != nullptr) {
      if (row.comm != described_comm_) {
        described_comm_ = row.comm;
        comm_members_ = comm_members_of(*row.comm);
      }
      file_.write(comm_members_);
    }
    number_member("seq", row.seq);
    number_member("bytes", row.bytes);
    number_member("peer", row.peer);
  }

  void write_outcome(const Row& row) {
    word_member("status", name_of(row.status));
    if (row.flags != 0) {
      word_member("flags", name_of_flags(row.flags));
    }
  }

  void open_event(std::string_view opening, const Rank& rank, std::int64_t tid) {
    file_.write(is_first_ ? "\n" : ",\n");
    is_first_ = false;
    file_.write(opening);
    file_.write(R"(,"pid":)");
    file_.write_number(rank.pid);
    file_.write(R"(,"tid":)");
    file_.write_number(tid);
  }

  // Leaves the arguments open, at the value of `id`.
  void open_slice(const Rank& rank, const Slice& slice, std::string_view category,
                  std::string_view name) {
    open_event(R"({"ph":"X")", rank, slice.tid);
    word_member("cat", category);
    file_.write(R"(,"name":)");
    file_.write(name);
    time_member("ts", slice.span.start);
    time_member("dur", slice.span.end - slice.span.start);
    file_.write(R"(,"args":{"id":)");
  }

  void write_flow_end(std::string_view opening, const Rank& rank, const Slice& slice) {
    open_event(opening, rank, slice.tid);
    file_.write(R"(,"cat":"launch","name":"launch","id":)");
    file_.write_number(flows_);
    time_member("ts", slice.span.start);
    file_.write('}');
  }

  void write_metadata(std::string_view name, const Rank& rank, std::int64_t tid,
                      std::string_view key, std::string_view json) {
    open_event(R"({"ph":"M")", rank, tid);
    word_member("name", name);
    file_.write(R"(,"args":{")");
    file_.write(key);
    file_.write("\":");
    file_.write(json);
    file_.write("}}");
  }

  // Inlined, like those below, so that each key is copied with its length known.
  [[gnu::always_inline]] void open_member(std::string_view key) {
    file_.write(",\"");
    file_.write(key);
    file_.write("\":");
  }

  template <typename Number>
  [[gnu::always_inline]] void number_member(std::string_view key,
                                            const std::optional<Number>& value) {
    if (value) {
      open_member(key);
      file_.write_number(*value);
    }
  }

  [[gnu::always_inline]] void word_member(std::string_view key, std::string_view word) {
    open_member(key);
    file_.write('"');
    file_.write(word);
    file_.write('"');
  }

  void text_member(std::string_view key, std::string_view text) {
    if (!text.empty()) {
      open_member(key);
      file_.write(json_string(text));
    }
  }

  // Microseconds, to the nanosecond.
  [[gnu::always_inline]] void time_member(std::string_view key, std::int64_t ns) {
    open_member(key);
    write_time(ns);
  }

  void write_time(std::int64_t ns) {
    if (ns < 0) {
      file_.write('-');
      ns = -ns;
    }
    std::array<char, 2 * digits::kRoom> text{};
    char* const point = digits::put(text.data(), ns / kMicrosecond);
    // The added 1 keeps the fraction's leading zeros, and the point takes its place.
    char* const end = digits::put(point, kMicrosecond + (ns % kMicrosecond));
    *point = '.';
    file_.write({text.data(), end});
  }

  OutputFile& file_;
  std::int64_t origin_ns_;
  std::map<const Process*, GpuNames> gpu_names_;
  std::map<std::tuple<const Process*, std::optional<int>>, Rank> ranks_;
  std::int64_t next_tid_ = kFirstMadeUpTid;
  std::int64_t flows_ = 0;
  bool is_first_ = true;
  std::string name_;
  const Communicator* described_comm_ = nullptr;
  std::string comm_members_;
};

ChromeWriter::ChromeWriter(OutputFile& file, std::int64_t origin_ns)
    : trace_(std::make_unique<Trace>(file, origin_ns)) {}

ChromeWriter::~ChromeWriter() = default;

void ChromeWriter::write_row(const Process& process, const Row& row, std::int64_t shift_ns) {
  trace_->write_row(process, row, shift_ns);
}

void ChromeWriter::finish(std::string_view note) {
  trace_->finish(note);
}

}  // namespace nccltap
