#include "collectors/gpu/thread_events.h"

#include <algorithm>
#include <utility>

namespace nccltap {

void ThreadEvents::give_back(LaunchEntry& launch) {
  for (gpu::Event* event : {&launch.start, &launch.end}) {
    if (*event != nullptr) {
      give(*launch.context, launch.kind, std::exchange(*event, nullptr));
    }
  }
}

EventBatch* ThreadEvents::refill(GpuContext& context, EventKind kind) noexcept {
  switch_to(context);
  EventBatch*& batch = holding_.batches[static_cast<std::size_t>(kind)];
  if (batch != nullptr && batch->size == 0) {
    context.give_batch(kind, std::exchange(batch, nullptr));
  }
  if (batch == nullptr) {
    batch = context.take_batch(kind);
  }
  return batch;
}

void ThreadEvents::give(GpuContext& context, EventKind kind, gpu::Event event) {
  switch_to(context);
  EventBatch*& batch = holding_.batches[static_cast<std::size_t>(kind)];
  if (batch != nullptr && batch->size == EventBatch::kCapacity) {
    context.give_batch(kind, std::exchange(batch, nullptr));
  }
  if (batch == nullptr) {
    batch = context.empty_batch();
  }
  if (batch != nullptr) {
    batch->events[batch->size++] = event;
  }
}

void ThreadEvents::switch_to(GpuContext& context) {
  if (holding_.context == &context) {
    return;
  }
  auto* other = std::ranges::find(other_holdings_, &context, &Holding::context);
  if (other == other_holdings_.end()) {
    other = &other_holdings_[next_to_replace_++ % other_holdings_.size()];
    release(*other);
    other->context = &context;
  }
  std::swap(holding_, *other);
}

void ThreadEvents::release(Holding& holding) {
  for (const EventKind kind : {EventKind::timed, EventKind::untimed}) {
    if (EventBatch* batch = holding.batches[static_cast<std::size_t>(kind)]) {
      holding.context->give_batch(kind, batch);
    }
  }
  holding = {};
}

void ThreadEvents::release_all() noexcept {
  release(holding_);
  std::ranges::for_each(other_holdings_, release);
}

}  // namespace nccltap
