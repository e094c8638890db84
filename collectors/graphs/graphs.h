#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "collectors/calls/comm_table.h"
#include "collectors/gpu/driver.h"
#include "collectors/handle_table.h"
#include "collectors/writer/entries.h"
#include "collectors/writer/fact_queue.h"

namespace nccltap {

// The NCCL calls that went into one stream capture. They run together, whichever graphs hold them.
struct Capture {
  // As in journal::GraphCall, once the journal has its calls.
  std::uint32_t graph = 0;
  // Until then.
  std::vector<journal::GraphCall> calls;
  std::vector<std::int64_t> ids;
  // Of its first call.
  const CommState* comm = nullptr;
  std::uint8_t plugin = 0;
  std::atomic<std::int64_t> replays{0};
};

using Captures = std::vector<std::shared_ptr<Capture>>;

// Follows captured calls through the job's graphs to the executables that replay them. It only
// looks on: no graph is changed. All but the first three calls take a lock.
class Graphs {
 public:
  using CaptureId = std::uint64_t;

  Graphs(FactQueue& fact_queue, gpu::DriverSource& drivers)
      : fact_queue_(fact_queue), drivers_(drivers) {}

  [[nodiscard]] bool is_any_capture_open() const {
    return open_captures_.load(std::memory_order_acquire) > 0;
  }
  // Nothing unless that stream is capturing.
  [[nodiscard]] std::optional<CaptureId> capture_of(gpu::Stream stream) const;
  // Null unless it holds NCCL calls. The job may not end or change it during its own launch.
  [[nodiscard]] const Captures* captures_in(const void* executable) {
    const std::atomic<Captures*>* const found =
        executables_.find(reinterpret_cast<std::uintptr_t>(executable));
    return found != nullptr ? found->load() : nullptr;
  }

  void begin_capture(gpu::Stream stream, bool adds_to_graph);
  void add_call(CaptureId capture, const CallEntry& call, const CommState* comm);
  // NCCL has not accepted it after all.
  void remove_call(std::int64_t id);
  // A launch during a capture makes the executable part of that.
  void add_launch(CaptureId capture, const Captures& launched);
  // `graph` is null if it failed.
  void end_capture(gpu::Stream stream, const void* graph);

  // A clone is the only child of an empty graph.
  void add_child(const void* parent, const void* child);
  // Also for a new one: the last with its handle may have ended unseen.
  void forget_graph(const void* graph);
  // From now on it runs what that graph holds now; with null, nothing that we know of.
  void set_executable(const void* executable, const void* graph);
  // Which of its calls that takes the place of cannot be told, so we lose track of it.
  void replace_child(const void* executable, const void* child);
  void lose_track();

 private:
  struct OpenCapture {
    // The stream that began it, and the thread if that is its own.
    std::pair<gpu::Stream, std::int32_t> origin;
    bool adds_to_graph = false;
    Captures parts;
    // The last of those, while calls go into it.
    Capture* own = nullptr;
  };

  void append(const void* graph, const Captures& captures);
  [[nodiscard]] bool put_on_record(Capture& capture);
  void note_sight(std::string_view sight);

  FactQueue& fact_queue_;
  std::atomic<int> open_captures_{0};
  gpu::DriverSource& drivers_;
  // Null before the first capture.
  std::atomic<const gpu::Driver*> driver_{nullptr};
  HandleTable<std::atomic<Captures*>, 15> executables_;

  std::mutex mutex_;
  std::map<CaptureId, OpenCapture> open_;
  std::map<const void*, Captures> graphs_;
  std::uint32_t graphs_on_record_ = 0;
  std::string_view sight_;
};

}  // namespace nccltap
