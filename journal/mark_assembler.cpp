#include "journal/mark_assembler.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "journal/record_parser.h"
#include "journal/survey.h"

namespace nccltap::journal {
namespace {

// Both are beyond what the library writes, and bound what a damaged journal can cost.
constexpr std::size_t kLongestPath = 4096;
constexpr std::size_t kMostOpen = 64 * 1024;
// Further pauses lengthen the last.
constexpr std::size_t kMostPauses = 1024;

std::optional<std::int64_t> bytes_of(Field value) {
  return value < 0 ? std::nullopt : std::optional(plausible(value));
}

}  // namespace

void PathTable::add(const Path& record) {
  if (record.index < 1 || record.index > Path::kMost || entries_.contains(record.index)) {
    return;
  }
  std::string path = find(record.parent).path;
  if (record.parent != 0) {
    path += kRangeSeparator;
  }
  std::ranges::replace_copy(record.text, std::back_inserter(path), kRangeSeparator, '|');
  const auto category = static_cast<Category>(std::clamp<Field>(record.category, 0, 255));
  entries_[record.index] = {.path = path.substr(0, kLongestPath), .category = category};
}

const PathTable::Entry& PathTable::find(Field index) const {
  // Never destroyed: the export at exit comes after static destructors.
  static const Entry& none = *new Entry;
  static const Entry& lost = *new Entry{.path = "?"};
  if (index == 0) {
    return none;
  }
  const auto found = entries_.find(index);
  return found != entries_.end() ? found->second : lost;
}

void MarkAssembler::take(std::string_view payload, std::int64_t origin_ns) {
  origin_ns_ = origin_ns;
  RecordParser(payload).visit_all(*this);
}

void MarkAssembler::operator()(const Span& span) {
  if (span.type < 0 || span.type >= static_cast<Field>(Mark::Type::memory)) {
    return;
  }
  const bool is_range = span.type == static_cast<Field>(Mark::Type::range);
  const Key key{span.type, span.thread, is_range ? span.number : 0};
  // Any earlier one has ended, even if that record was lost.
  open_.erase(key);
  if (span.duration >= 0) {
    visit_(mark_of(span));
  } else if (open_.size() < kMostOpen) {
    open_[key] = {.record = span, .metadata = std::string(span.text)};
  }
}

void MarkAssembler::operator()(const Memory& memory) const {
  const bool has_device = memory.device >= 0 && std::in_range<int>(memory.device);
  visit_({.type = Mark::Type::memory,
          .start_ns = origin_ns_ + plausible(memory.time),
          .memory = {.device = has_device ? std::optional<int>(memory.device) : std::nullopt,
                     .used = bytes_of(memory.used),
                     .allocated = bytes_of(memory.allocated),
                     .reserved = bytes_of(memory.reserved),
                     .peak = bytes_of(memory.peak)}});
}

Mark MarkAssembler::mark_of(const Span& span) const {
  Mark mark{.type = static_cast<Mark::Type>(span.type),
            .start_ns = origin_ns_ + plausible(span.start),
            .dur_ns = plausible(span.duration),
            .thread = span.thread,
            .metadata = span.text};
  if (mark.type == Mark::Type::range) {
    const PathTable::Entry& path = paths_.find(span.number);
    mark.path = path.path;
    mark.category = path.category;
  } else {
    mark.step = span.number;
  }
  return mark;
}

// A path's number is above its parent's.
void MarkAssembler::give_open(std::int64_t end_ns) const {
  for (const auto& [key, open] : open_) {
    Mark mark = mark_of(open.record);
    mark.metadata = open.metadata;
    mark.dur_ns = std::max<std::int64_t>(end_ns - mark.start_ns, 0);
    mark.is_open = true;
    visit_(mark);
  }
}

void MarkSummary::add(const Mark& mark) {
  if (mark.type == Mark::Type::range && !mark.is_open) {
    add_range(mark);
  } else if (mark.type == Mark::Type::pause) {
    if (pauses_.size() < kMostPauses) {
      pauses_.push_back({.start_ns = mark.start_ns});
    }
    pauses_.back().end_ns = mark.start_ns + mark.dur_ns;
  } else if (mark.type == Mark::Type::memory) {
    MemoryUse& peaks = peaks_[mark.memory.device];
    peaks = {.device = mark.memory.device,
             .used = std::max(peaks.used, mark.memory.used),
             .allocated = std::max(peaks.allocated, mark.memory.allocated),
             .reserved = std::max(peaks.reserved, mark.memory.reserved),
             .peak = std::max(peaks.peak, mark.memory.peak)};
  }
}

void MarkSummary::add_range(const Mark& mark) {
  auto found = ranges_.find(mark.path);
  if (found == ranges_.end()) {
    const RangeTotal first{
        .path = std::string(mark.path), .category = mark.category, .min_ns = mark.dur_ns};
    found = ranges_.emplace(first.path, first).first;
  }
  RangeTotal& total = found->second;
  ++total.calls;
  total.total_ns = plausible(total.total_ns + mark.dur_ns);
  total.min_ns = std::min(total.min_ns, mark.dur_ns);
  total.max_ns = std::max(total.max_ns, mark.dur_ns);
}

void MarkSummary::append_to(std::vector<Fact>& facts) const {
  for (const auto& [path, total] : ranges_) {
    facts.push_back(fact_of(total));
  }
  for (const Pause& pause : pauses_) {
    facts.push_back(fact_of(pause));
  }
  for (const auto& [device, peaks] : peaks_) {
    facts.push_back(fact_of(peaks));
  }
}

}  // namespace nccltap::journal
