#include "collectors/graphs/graphs.h"

#include <algorithm>
#include <utility>

#include "collectors/threads.h"

namespace nccltap {
namespace {

std::pair<gpu::Stream, std::int32_t> origin_of(gpu::Stream stream) {
  return {stream, stream == gpu::per_thread_stream() ? current_thread_id() : 0};
}

}  // namespace

std::optional<Graphs::CaptureId> Graphs::capture_of(gpu::Stream stream) const {
  int status = 0;
  CaptureId id = 0;
  const gpu::Driver* const driver = driver_;
  const bool is_capturing =
      driver != nullptr && driver->capture_info != nullptr &&
      driver->capture_info(stream, &status, &id, nullptr, nullptr, nullptr) == gpu::kSuccess &&
      status != 0;
  return is_capturing ? std::optional(id) : std::nullopt;
}

void Graphs::begin_capture(gpu::Stream stream, bool adds_to_graph) {
  const std::lock_guard lock(mutex_);
  driver_ = drivers_.load();
  if (const std::optional<CaptureId> capture = capture_of(stream)) {
    open_[*capture] = {.origin = origin_of(stream), .adds_to_graph = adds_to_graph};
    open_captures_ = static_cast<int>(open_.size());
  }
}

void Graphs::add_call(CaptureId capture, const CallEntry& call, const CommState* comm) {
  const std::lock_guard lock(mutex_);
  const auto found = open_.find(capture);
  if (found == open_.end()) {
    return;
  }
  OpenCapture& open = found->second;
  if (open.own == nullptr) {
    open.own = open.parts.emplace_back(std::make_shared<Capture>()).get();
  }
  Capture& own = *open.own;
  if (own.ids.empty() && comm != nullptr) {
    own.comm = comm;
  }
  own.plugin = std::max(own.plugin, call.plugin);
  own.ids.push_back(call.id);
  own.calls.push_back({.count = static_cast<journal::Field>(call.count),
                       .op = static_cast<journal::Field>(call.op),
                       .comm = call.comm,
                       .seq = call.seq,
                       .stream = reinterpret_cast<std::intptr_t>(call.stream),
                       .dtype = call.dtype,
                       .redop = static_cast<journal::Field>(call.redop),
                       .peer = call.peer,
                       .plugin = call.plugin,
                       .range = call.place.range,
                       .stack = call.place.stack});
}

void Graphs::remove_call(std::int64_t id) {
  const std::lock_guard lock(mutex_);
  for (auto& [capture, open] : open_) {
    if (open.own == nullptr) {
      continue;
    }
    std::vector<std::int64_t>& ids = open.own->ids;
    if (const auto found = std::ranges::find(ids, id); found != ids.end()) {
      open.own->calls.erase(open.own->calls.begin() + (found - ids.begin()));
      ids.erase(found);
    }
  }
}

void Graphs::add_launch(CaptureId capture, const Captures& launched) {
  const std::lock_guard lock(mutex_);
  if (const auto found = open_.find(capture); found != open_.end()) {
    OpenCapture& open = found->second;
    open.parts.insert(open.parts.end(), launched.begin(), launched.end());
    open.own = nullptr;
  }
}

// A capture that has been invalidated has no id to ask for, so it goes by the stream that began it.
void Graphs::end_capture(gpu::Stream stream, const void* graph) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(
      open_, [&](const auto& open) { return open.second.origin == origin_of(stream); });
  if (found == open_.end()) {
    return;
  }
  if (!found->second.adds_to_graph) {
    graphs_.erase(graph);
  }
  Captures parts = std::move(found->second.parts);
  open_.erase(found);
  open_captures_ = static_cast<int>(open_.size());
  std::erase_if(parts, [](const std::shared_ptr<Capture>& part) { return part->ids.empty(); });
  append(graph, parts);
}

void Graphs::append(const void* graph, const Captures& captures) {
  if (graph != nullptr && !captures.empty()) {
    Captures& held = graphs_[graph];
    held.insert(held.end(), captures.begin(), captures.end());
  }
}

void Graphs::add_child(const void* parent, const void* child) {
  const std::lock_guard lock(mutex_);
  if (const auto found = graphs_.find(child); found != graphs_.end()) {
    append(parent, Captures(found->second));
  }
}

void Graphs::forget_graph(const void* graph) {
  const std::lock_guard lock(mutex_);
  graphs_.erase(graph);
}

void Graphs::set_executable(const void* executable, const void* graph) {
  const auto key = reinterpret_cast<std::uintptr_t>(executable);
  if (key == 0) {
    return;
  }
  const std::lock_guard lock(mutex_);
  if (std::atomic<Captures*>* const known = executables_.find(key)) {
    delete known->exchange(nullptr);
    executables_.remove(*known);
  }
  const auto found = graphs_.find(graph);
  if (found == graphs_.end()) {
    return;
  }
  const bool is_on_record = std::ranges::all_of(
      found->second, [this](const std::shared_ptr<Capture>& part) { return put_on_record(*part); });
  std::atomic<Captures*>* const place =
      is_on_record ? executables_.add(key, [](const auto& /*other*/) { return false; }) : nullptr;
  if (place != nullptr) {
    *place = new Captures(found->second);
  }
  note_sight(place != nullptr ? fact::kSeen : fact::kPartlySeen);
}

bool Graphs::put_on_record(Capture& capture) {
  if (capture.graph != 0) {
    return true;
  }
  for (journal::Field position = 0; journal::GraphCall & call : capture.calls) {
    call.graph = graphs_on_record_ + 1;
    call.position = position++;
  }
  if (std::ssize(capture.calls) > journal::kMostInGraph || !fact_queue_.add(capture.calls)) {
    return false;
  }
  capture.graph = ++graphs_on_record_;
  capture.calls = std::vector<journal::GraphCall>();
  return true;
}

void Graphs::replace_child(const void* executable, const void* child) {
  if (const std::lock_guard lock(mutex_); !graphs_.contains(child)) {
    return;
  }
  set_executable(executable, nullptr);
  lose_track();
}

void Graphs::lose_track() {
  const std::lock_guard lock(mutex_);
  note_sight(fact::kPartlySeen);
}

void Graphs::note_sight(std::string_view sight) {
  if (sight_ != sight && sight_ != fact::kPartlySeen) {
    sight_ = sight;
    fact_queue_.note(fact::kGraphs, sight);
  }
}

}  // namespace nccltap
