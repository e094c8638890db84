#include "exporters/chrome.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "exporters/chrome_events.h"
#include "exporters/chrome_marks.h"
#include "exporters/chrome_titles.h"
#include "exporters/lanes.h"
#include "exporters/text.h"
#include "model/numbers.h"

namespace nccltap {
namespace {

using chrome::gpu_title;
using chrome::Lanes;
using chrome::LaneSpan;
using chrome::Slice;
using chrome::TrackId;

// A viewer hides a slice without length, and binds no flow to it.
constexpr std::int64_t kShortestSlice = 1;

// Imported rows can hold any time. Within this bound, sums of three cannot overflow.
constexpr std::int64_t kFarthest = std::int64_t{1} << 61;
// The rows of one launch come close together, if not always one after another.
constexpr std::size_t kMostRememberedLaunches = 64;

constexpr std::string_view kLaunchFlow = R"(,"cat":"launch","name":"launch")";
constexpr std::string_view kWaitFlow = R"(,"cat":"wait","name":"wait")";

struct Track {
  std::string name;
  chrome::CommTitles comms;
  // Of its latest launch.
  const Communicator* comm = nullptr;
  Lanes lanes;
  std::vector<TrackId> ids;
  std::map<std::int64_t, Slice> shared_launches;
};

// What the rows so far of one launch have exposed. It lies at the launch's end.
struct Standstill {
  std::int64_t id = 0;
  std::optional<std::int64_t> launch;
  const Communicator* comm = nullptr;
  std::string name;
  JoinedBy joined_by = JoinedBy::none;
  std::int64_t slack = 0;
  LaneSpan span;
};

// What a viewer shows as a process.
struct RankTrack {
  std::int64_t pid = 0;
  std::map<std::int64_t, Track> threads;
  std::map<std::tuple<std::optional<int>, std::uint64_t>, Track> streams;
  std::map<std::tuple<int, std::int64_t>, Track> profiled_streams;
  // By GPU.
  std::map<std::optional<int>, Track> replays;
  std::map<std::optional<int>, Track> standstills;
  std::optional<Standstill> standstill;
  int numbered_streams = 0;
};

std::optional<int> device_of(const Communicator* comm) {
  return comm != nullptr ? comm->device : std::nullopt;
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

  std::optional<Slice> write_row(const Process& process, const Row& row,
                                 const MergedColumns& merged, std::string_view comm_title) {
    const std::int64_t shift_ns = merged.clock_offset_ns.value_or(0);
    const auto span_of = [&](std::int64_t start_ns, std::optional<std::int64_t> duration) {
      const std::int64_t start =
          bounded(bounded_difference(start_ns, origin_ns_) + bounded(shift_ns));
      return LaneSpan{start, start + length_of(process, row, start_ns, duration)};
    };
    RankTrack& rank = rank_of(process, global_rank_of(process, row));
    std::optional<Slice> call;
    // A replay was never called.
    if (row.host_start_ns && !row.replay) {
      call = write_call(process, rank, row, merged, span_of(*row.host_start_ns, row.host_dur_ns));
    }
    if (!row.gpu_start_ns) {
      return std::nullopt;
    }
    Track& track = stream_track(process, rank, row);
    if (row.comm != nullptr && std::exchange(track.comm, row.comm) != row.comm) {
      track.comms.add(comm_title.empty() ? chrome::comm_title(process, *row.comm) : comm_title);
    }
    const Slice launch =
        write_launch(rank, track, row, merged, span_of(*row.gpu_start_ns, row.gpu_dur_ns));
    if (row.exposed_ns > 0) {
      add_standstill(rank, row, launch.span.end);
    }
    if (call && call->span.start <= launch.span.start) {
      events_.flow(kLaunchFlow, call->track, call->span.start, launch.track, launch.span.start);
    }
    return launch;
  }

  // Perfetto turns a flow around if its target began first, as a launch that waited did. So the
  // target is a slice inside that launch, from the end of its wait.
  void write_wait(const LaunchWait& wait) {
    const auto [track, span] = wait.waiter;
    const std::int64_t start = std::max({wait.end_ns, wait.last.span.start, span.start + 1});
    if (start >= span.end) {
      return;
    }
    events_.open_slice(track, "transfer", R"("Transfer")", start, span.end - start);
    file_.write(R"("last_rank":)");
    file_.write_number(wait.last_rank);
    events_.number("wait_ns", wait.wait_ns);
    file_.write("}}");
    events_.flow(kWaitFlow, wait.last.track, wait.last.span.start, track, start);
  }

  void write_mark(const Process& process, std::optional<int> rank, const Mark& mark) {
    const std::int64_t start = bounded_difference(mark.start_ns, origin_ns_);
    marks_.write(rank_of(process, rank).pid, mark, {start, start + bounded(mark.dur_ns)});
  }

  void write_kernel(const Process& process, const KernelSlice& kernel) {
    RankTrack& rank = rank_of(process, kernel.rank);
    Track& track = rank.profiled_streams[{kernel.device, kernel.stream}];
    if (track.name.empty()) {
      track.name = "Profiled GPU " + std::to_string(kernel.device) + " stream " +
                   std::to_string(kernel.stream);
    }
    const std::int64_t start = bounded_difference(kernel.start_ns, origin_ns_);
    const std::int64_t length = std::max(bounded(kernel.duration_ns), kShortestSlice);
    const Slice slice = place(rank, track, {start, start + length}, 0);
    events_.open_slice(slice.track, "kernel", json_string(kernel.name), start, length);
    file_.write(kernel.arguments);
    file_.write("}}");
  }

  void finish(std::string_view note) {
    for (auto& [key, rank] : ranks_) {
      write_standstill(rank);
      name_tracks(rank.threads);
      name_tracks(rank.streams);
      name_tracks(rank.profiled_streams);
      name_tracks(rank.replays);
      name_tracks(rank.standstills);
    }
    file_.write("\n],\"otherData\":{\"producer\":");
    file_.write(json_string("nccltap " + std::string(version())));
    file_.write(R"(,"origin_unix_ns":")");
    file_.write_number(origin_ns_);
    file_.write('"');
    events_.text("note", note);
    file_.write("}}\n");
  }

 private:
  RankTrack& rank_of(const Process& process, std::optional<int> global_rank) {
    const auto [place, is_new] = ranks_.try_emplace({&process, global_rank});
    RankTrack& rank = place->second;
    if (is_new) {
      // Real pids repeat across hosts, and 0 is special to viewers.
      rank.pid = static_cast<std::int64_t>(ranks_.size());
      events_.metadata("process_name", {.pid = rank.pid}, "name",
                       json_string(chrome::rank_title(process, global_rank)));
      events_.metadata("process_sort_index", {.pid = rank.pid}, "sort_index",
                       std::to_string(global_rank.value_or(-1)));
    }
    return rank;
  }

  Slice write_call(const Process& process, RankTrack& rank, const Row& row,
                   const MergedColumns& merged, LaneSpan span) {
    const std::int64_t thread = row.thread.value_or(process.pid.value_or(0));
    Track& track = rank.threads[thread];
    if (track.name.empty()) {
      track.name = "Thread " + std::to_string(thread);
    }
    const Slice slice = place(rank, track, span, 0);
    open_slice(slice, "call", name_in_json(row));
    write_call_arguments(row, merged);
    file_.write("}}");
    return slice;
  }

  Slice write_launch(const RankTrack& rank, Track& track, const Row& row,
                     const MergedColumns& merged, LaneSpan span) {
    const bool is_shared = row.launch && (row.launch_ops > 1 || row.is_in_replay());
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
    open_slice(slice, "gpu", is_shared ? group_name(row) : name_in_json(row));
    write_launch_arguments(row, merged, is_shared);
    file_.write("}}");
    return slice;
  }

  void add_standstill(RankTrack& rank, const Row& row, std::int64_t end) {
    if (!rank.standstill || !row.launch || rank.standstill->launch != row.launch) {
      write_standstill(rank);
      rank.standstill = {
          .id = row.id,
          .launch = row.launch,
          .comm = row.comm,
          .name = std::string(row.launch_ops > 1 ? group_name(row) : name_in_json(row)),
          .joined_by = row.joined_by,
          .slack = row.uncertainty_ns.value_or(0),
          .span = {end, end}};
    }
    LaneSpan& span = rank.standstill->span;
    span.start = bounded(span.start - bounded(row.exposed_ns.value_or(0)));
  }

  void write_standstill(RankTrack& rank) {
    const std::optional<Standstill> standstill = std::exchange(rank.standstill, std::nullopt);
    if (!standstill) {
      return;
    }
    const std::optional<int> device = device_of(standstill->comm);
    Track& track = rank.standstills[device];
    if (track.name.empty()) {
      track.name = gpu_title(device) + " compute stream stands still";
    }
    open_slice(place(rank, track, standstill->span, standstill->slack), "exposed",
               standstill->name);
    file_.write_number(standstill->id);
    write_comm(standstill->comm);
    events_.word("joined_by", name_of(standstill->joined_by));
    file_.write("}}");
  }

  static Track& stream_track(const Process& process, RankTrack& rank, const Row& row) {
    const std::optional<int> device = device_of(row.comm);
    if (row.is_in_replay()) {
      // The row's stream is the one that captured it.
      Track& track = rank.replays[device];
      track.name = track.name.empty() ? gpu_title(device) + " graph replays" : track.name;
      return track;
    }
    const std::uint64_t stream = row.stream.value_or(0);
    Track& track = rank.streams[{device, stream}];
    if (track.name.empty()) {
      track.name = chrome::stream_title(process, device, stream == 0 ? 0 : ++rank.numbered_streams);
    }
    return track;
  }

  Slice place(const RankTrack& rank, Track& track, LaneSpan span, std::int64_t slack) {
    const Lanes::Assignment found = track.lanes.place(span, slack);
    if (found.lane == track.ids.size()) {
      track.ids.push_back(events_.add_track(rank.pid));
    }
    return {.track = track.ids[found.lane], .span = found.span};
  }

  // At the end, since only then are a track's communicators known.
  template <typename Key>
  void name_tracks(const std::map<Key, Track>& tracks) {
    for (const auto& [key, track] : tracks) {
      const std::string title = track.comms.prefix() + track.name;
      for (std::size_t lane = 0; lane < track.ids.size(); ++lane) {
        events_.name_track(track.ids[lane],
                           lane == 0 ? title : title + " (" + std::to_string(lane + 1) + ")");
      }
    }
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
    if (row.is_in_replay()) {
      const int calls = row.launch_ops.value_or(1);
      name_ = json_string("Replay of " + std::to_string(calls) + (calls == 1 ? " call" : " calls"));
      return name_;
    }
    const std::string first(row.kind == Kind::p2p ? "Send/Recv" : row.op_name());
    name_ = json_string(first + " group of " + std::to_string(row.launch_ops.value_or(1)));
    return name_;
  }

  void write_call_arguments(const Row& row, const MergedColumns& merged) {
    file_.write_number(row.id);
    write_operation(row);
    events_.number("count", row.count);
    if (row.dtype) {
      events_.word("dtype", name_of(*row.dtype));
    }
    if (row.redop) {
      events_.word("redop", name_of(*row.redop));
    }
    events_.number("root", row.root);
    events_.text("info", row.info);
    events_.text("range", row.range);
    write_outcome(row, merged);
  }

  void write_launch_arguments(const Row& row, const MergedColumns& merged, bool is_shared) {
    file_.write_number(row.id);
    if (is_shared) {
      events_.number("launch_ops", row.launch_ops);
    } else {
      write_operation(row);
    }
    events_.number("replay", row.replay);
    // JSON has no word for infinity.
    if (row.busbw_gbs && std::isfinite(*row.busbw_gbs)) {
      events_.key("busbw_gbs");
      file_.write_number(*row.busbw_gbs, std::chars_format::general, kBandwidthDigits);
    }
    events_.number("wait_ns", merged.wait_ns);
    events_.number("transfer_ns", merged.transfer_ns);
    events_.number("last_rank", merged.last_rank);
    events_.number("uncertainty_ns", row.uncertainty_ns);
    events_.text("algo", row.algo);
    events_.text("proto", row.proto);
    if (!row.gpu_dur_ns && !is_unfinished(row.status)) {
      events_.word("duration", "unknown");
    }
    write_outcome(row, merged);
  }

  void write_comm(const Communicator* comm) {
    if (comm != nullptr) {
      if (comm != described_comm_) {
        described_comm_ = comm;
        comm_members_ = comm_members_of(*comm);
      }
      file_.write(comm_members_);
    }
  }

  void write_operation(const Row& row) {
    write_comm(row.comm);
    events_.number("seq", row.seq);
    events_.number("bytes", row.bytes);
    events_.number("peer", row.peer);
  }

  void write_outcome(const Row& row, const MergedColumns& merged) {
    events_.number("step", row.step ? row.step : merged.step);
    events_.word("status", name_of(row.status));
    if (row.flags != 0) {
      events_.word("flags", name_of_flags(row.flags));
    }
  }

  // Leaves the arguments open, at the value of `id`.
  void open_slice(const Slice& slice, std::string_view category, std::string_view name) {
    events_.open_slice(slice.track, category, name, slice.span.start,
                       slice.span.end - slice.span.start);
    file_.write(R"("id":)");
  }

  OutputFile& file_;
  chrome::Events events_{file_};
  chrome::MarkTracks marks_{events_};
  std::int64_t origin_ns_;
  std::map<std::tuple<const Process*, std::optional<int>>, RankTrack> ranks_;
  std::string name_;
  const Communicator* described_comm_ = nullptr;
  std::string comm_members_;
};

ChromeWriter::ChromeWriter(OutputFile& file, std::int64_t origin_ns)
    : trace_(std::make_unique<Trace>(file, origin_ns)) {}

ChromeWriter::~ChromeWriter() = default;

std::optional<Slice> ChromeWriter::write_row(const Process& process, const Row& row,
                                             const MergedColumns& merged,
                                             std::string_view comm_title) {
  return trace_->write_row(process, row, merged, comm_title);
}

void ChromeWriter::write_wait(const LaunchWait& wait) {
  trace_->write_wait(wait);
}

void ChromeWriter::write_mark(const Process& process, std::optional<int> rank, const Mark& mark) {
  trace_->write_mark(process, rank, mark);
}

void ChromeWriter::write_kernel(const Process& process, const KernelSlice& kernel) {
  trace_->write_kernel(process, kernel);
}

void ChromeWriter::finish(std::string_view note) {
  trace_->finish(note);
}

}  // namespace nccltap
