#include "exporters/merged/nearest_rows.h"

#include <algorithm>
#include <utility>

namespace nccltap {
namespace {

using Kept = std::unique_ptr<KeptRow>;

bool is_nearer(const Kept& left, const Kept& right) {
  return left->distance_ns < right->distance_ns;
}

}  // namespace

void NearestRows::offer(const Process& process, const Row& row,
                        const analysis::Annotation& annotation) {
  const Interval interval =
      interval_of(process, row, annotation).value_or(Interval{moment_ns_, moment_ns_});
  const auto distance_ns =
      std::max<std::int64_t>({interval.start_ns - moment_ns_, moment_ns_ - interval.end_ns, 0});
  if (distance_ns >= horizon_ns_) {
    return;
  }
  KeptRow& kept = *heap_.emplace_back(std::make_unique<KeptRow>(process, row));
  kept.annotation = annotation;
  kept.interval = interval;
  kept.distance_ns = distance_ns;
  kept.place = offered_++;
  std::ranges::push_heap(heap_, is_nearer);
  if (heap_.size() > capacity_) {
    horizon_ns_ = heap_.front()->distance_ns;
    std::ranges::pop_heap(heap_, is_nearer);
    heap_.pop_back();
  }
}

std::vector<Kept> NearestRows::take() && {
  const auto is_on_horizon = [this](const Kept& kept) { return kept->distance_ns >= horizon_ns_; };
  if (!std::ranges::all_of(heap_, is_on_horizon)) {
    std::erase_if(heap_, is_on_horizon);
  }
  std::ranges::sort(heap_, {}, [](const Kept& kept) { return kept->place; });
  return std::move(heap_);
}

}  // namespace nccltap
