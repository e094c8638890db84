#include "journal/sample_assembler.h"

#include <algorithm>
#include <string>
#include <utility>

#include "journal/record_parser.h"
#include "journal/survey.h"
#include "model/numbers.h"

namespace nccltap::journal {
namespace {

// Beyond the numbers of calls' stacks and of their functions.
constexpr std::int64_t kFirstNumberOfStalls = 1'000'000;

bool is_index(Field number) {
  return number > 0 && number <= FrameNode::kMost;
}

std::vector<Site> training_frames_of(const HostSamples& threads) {
  if (threads.samples.empty()) {
    return {};
  }
  return python_frames_of({.files = threads.functions,
                           .frames = {{0, threads.frames_at(threads.samples.front().node)}}},
                          0);
}

}  // namespace

void SampleAssembler::operator()(const Function& function) {
  const std::size_t space = function.text.find(' ');
  if (is_index(function.index) && space != 0 && space != std::string_view::npos) {
    made.functions[function.index] = {
        .path = std::string(function.text.substr(space + 1)),
        .python_function = std::string(function.text.substr(0, space))};
  }
}

void SampleAssembler::operator()(const FrameNode& node) {
  if (is_index(node.index) && node.parent < node.index && is_index(node.function)) {
    made.nodes[node.index] = {node.parent, {node.function, static_cast<std::uint32_t>(node.line)}};
  }
}

void SampleAssembler::operator()(const Sample& sample) {
  const Field time_ms = std::clamp<Field>(sample.time_ms, 0, kLargestField / kMillisecond);
  made.samples.push_back(
      {.time_ns = origin_ns + (time_ms * kMillisecond),
       .node = static_cast<std::int32_t>(is_index(sample.node) ? sample.node : 0),
       .waits_for_gpu = sample.waits != 0});
}

void StallAssembler::take(std::string_view payload) {
  RecordParser(payload).visit_all([this]<typename Record>(const Record& record) {
    if constexpr (std::is_same_v<Record, Snapshot>) {
      begin({.time = plausible(record.time),
             .since = plausible(record.since),
             .waits = record.waits});
    } else if constexpr (std::is_invocable_v<SampleAssembler, Record>) {
      if (reading_) {
        reading_->threads(record);
      }
    }
  });
}

void StallAssembler::begin(const Snapshot& record) {
  end_reading(record.time);
  if (record.since == kNone) {
    return;
  }
  if (latest_ && latest_->record.since != record.since) {
    latest_.reset();
    longest_.reset();
  }
  reading_ = ReadSnapshot{.record = record};
}

void StallAssembler::end_reading(Field time) {
  if (!reading_) {
    return;
  }
  reading_->until = time;
  const auto length_of = [](const ReadSnapshot& one) { return one.until - one.record.time; };
  if (latest_ &&
      training_frames_of(latest_->threads.made) == training_frames_of(reading_->threads.made)) {
    reading_->record.time = latest_->record.time;
  } else if (latest_ && (!longest_ || length_of(*latest_) >= length_of(*longest_))) {
    longest_ = std::move(latest_);
  }
  latest_ = std::exchange(reading_, std::nullopt);
}

void StallAssembler::append_to(std::vector<Fact>& facts, std::int64_t origin_ns, Field end) {
  end_reading(end);
  if (longest_ && latest_ &&
      longest_->until - longest_->record.time <= latest_->until - latest_->record.time) {
    longest_.reset();
  }
  std::int64_t first = 0;
  for (const std::optional<ReadSnapshot>* const kept : {&longest_, &latest_}) {
    if (!kept->has_value()) {
      continue;
    }
    const ReadSnapshot& snapshot = **kept;
    const HostSamples& threads = snapshot.threads.made;
    first += kFirstNumberOfStalls;
    for (const auto& [index, function] : threads.functions) {
      facts.push_back(fact_of(first + index, function));
    }
    nccltap::Stall stall{.since_ns = origin_ns + snapshot.record.since,
                         .from_ns = origin_ns + snapshot.record.time,
                         .until_ns = origin_ns + std::max(snapshot.until, snapshot.record.time),
                         .waits_for_gpu = snapshot.record.waits != 0};
    for (const HostSamples::Sample& thread : threads.samples) {
      std::vector<Frame> frames = threads.frames_at(thread.node);
      for (Frame& frame : frames) {
        frame.file += first;
      }
      stall.stacks.push_back(first + std::ssize(stall.stacks));
      facts.push_back(fact_of(stall.stacks.back(), frames));
    }
    facts.push_back(fact_of(stall));
  }
}

}  // namespace nccltap::journal
