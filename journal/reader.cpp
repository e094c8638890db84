#include "journal/reader.h"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "journal/block_cursor.h"
#include "journal/record_parser.h"
#include "journal/row_assembler.h"
#include "journal/row_filling.h"
#include "journal/sample_assembler.h"
#include "journal/segments.h"
#include "journal/survey.h"

namespace nccltap::journal {
namespace {

constexpr int kMostSurveys = 5;
constexpr BlockPosition kBeyondAllBlocks{.segment = std::numeric_limits<std::uint64_t>::max()};

// A hung call must not keep all later rows in memory. A job's ranks all hang together, so the
// readers that are open side by side share one allowance of waiting calls.
class WindowShare {
 public:
  WindowShare() { ++sharers_; }
  WindowShare(const WindowShare&) = delete;
  WindowShare& operator=(const WindowShare&) = delete;
  ~WindowShare() { --sharers_; }

  [[nodiscard]] static std::size_t calls() { return std::clamp(kAll / sharers_, kLeast, kMost); }

 private:
  static constexpr std::size_t kAll = 1024 * 1024;
  static constexpr std::size_t kLeast = 256;
  static constexpr std::size_t kMost = 16 * 1024;
  static inline std::atomic<std::size_t> sharers_{0};
};

// One reading of the rows, from the start. `last_news` is from an earlier one: a host that runs
// ahead of a hung GPU leaves hundreds of calls after it, which would all wait for the file's end.
class Pass {
 public:
  Pass(std::span<const Segment> segments, const Survey& survey, std::int64_t calls_to_skip,
       BlockPosition last_news)
      : survey_(survey),
        cursor_(segments),
        assembler_(survey),
        calls_to_skip_(calls_to_skip),
        expected_last_news_(last_news) {
    const auto beyond =
        std::ranges::upper_bound(survey.checkpoints, calls_to_skip, {}, &Checkpoint::calls_before);
    if (beyond != survey.checkpoints.begin()) {
      const Checkpoint& checkpoint = *std::prev(beyond);
      cursor_.start_at(checkpoint.position);
      calls_to_skip_ -= checkpoint.calls_before;
    }
  }

  // Set-up calls are stored apart, and go between the others by their ids.
  const Row* next() {
    if (call_ == nullptr) {
      call_ = next_call();
    }
    if (next_setup_ < survey_.setups.size() &&
        (call_ == nullptr || survey_.setups.id_at(next_setup_) < call_->id)) {
      fill_setup(setup_, setup_info_, survey_.setups.at(next_setup_++), survey_);
      return &setup_;
    }
    return std::exchange(call_, nullptr);
  }

  // Fewer than the survey found, if the size cap has removed segments since.
  [[nodiscard]] std::int64_t calls_read() const {
    return calls_read_ - assembler_.calls_without_rows();
  }
  // No later block says how a launch went.
  [[nodiscard]] BlockPosition last_news() const { return last_news_; }

 private:
  const Row* next_call() {
    while (true) {
      if (const Row* row = assembler_.next_row(parser_)) {
        return row;
      }
      if (finished_) {
        return nullptr;
      }
      if (!open_next_block()) {
        assembler_.finish();
        finished_ = true;
      }
    }
  }

  bool open_next_block() {
    assembler_.set_window(WindowShare::calls());
    while (const std::optional<Block> block = next_block()) {
      if (block->kind != BlockKind::calls) {
        continue;
      }
      const std::int64_t calls = calls_in(tally_in(block->payload));
      const std::int64_t skipped = std::min(calls, calls_to_skip_);
      calls_to_skip_ -= skipped;
      calls_read_ += calls - skipped;
      if (skipped == 0 || skipped < calls) {
        parser_ = CallParser(block->payload);
        assembler_.skip(skipped);
        return true;
      }
    }
    parser_ = CallParser();
    return false;
  }

  std::optional<Block> next_block() {
    last_news_ = assembler_.take_news() ? position_ : last_news_;
    const std::optional<Block> block = cursor_.next();
    position_ = block ? block->position : kBeyondAllBlocks;
    if (cursor_.take_loss() != Loss::none) {
      assembler_.note_gap();
      last_news_ = position_;
    }
    if (position_ > expected_last_news_) {
      assembler_.expect_no_news();
    }
    return block;
  }

  const Survey& survey_;
  BlockCursor cursor_;
  CallParser parser_;
  RowAssembler assembler_;
  const Row* call_ = nullptr;
  std::size_t next_setup_ = 0;
  Row setup_;
  std::string setup_info_;
  std::int64_t calls_to_skip_;
  std::int64_t calls_read_ = 0;
  BlockPosition position_;
  BlockPosition last_news_;
  BlockPosition expected_last_news_;
  bool finished_ = false;
};

bool have_same_extent(const Segment& one, const Segment& other) {
  return one.number == other.number && one.size == other.size;
}

// What looks like damage may be a running job's writer, caught halfway or removing a segment.
std::unique_ptr<Survey> survey_until_steady(const std::filesystem::path& segment,
                                            std::vector<Segment>& segments) {
  std::error_code error;
  if (segments.size() == 1 && segments.front().size == 0 &&
      std::filesystem::file_size(segments.front().path, error) != 0 && error) {
    throw InputError(segment.string() + ": " + error.message());
  }
  for (int attempt = 1;; ++attempt) {
    auto survey = std::make_unique<Survey>(segments);
    if (survey->process.damage.empty() || attempt == kMostSurveys) {
      return survey;
    }
    std::vector<Segment> now = find_segments(segment);
    if (std::ranges::equal(now, segments, have_same_extent)) {
      return survey;
    }
    segments = std::move(now);
  }
}

}  // namespace

struct Reader::State {
  State(const std::filesystem::path& segment, std::vector<Segment> found)
      : segments(std::move(found)),
        survey(survey_until_steady(segment, segments)),
        dropped_at_first(survey->process.dropped) {}
  explicit State(std::vector<Segment> given)
      : segments(std::move(given)),
        survey(std::make_unique<Survey>(segments)),
        dropped_at_first(survey->process.dropped) {}

  void count_as_read(std::int64_t calls) const {
    survey->process.dropped = dropped_at_first + (survey->calls - calls);
  }

  // Begins one, unless the rows have been read to their end.
  [[nodiscard]] bool has_pass() {
    if (!pass && !exhausted) {
      begin_pass();
    }
    return pass != nullptr;
  }

  void begin_pass() { pass = std::make_unique<Pass>(segments, *survey, calls_to_skip, last_news); }

  void end_pass() {
    count_as_read(pass->calls_read());
    last_news = pass->last_news();
    pass.reset();
    exhausted = true;
  }

  WindowShare share;
  std::vector<Segment> segments;
  std::unique_ptr<Survey> survey;
  std::int64_t dropped_at_first;
  std::int64_t calls_to_skip = 0;
  BlockPosition last_news = kBeyondAllBlocks;
  // Made on demand: most of thousands of readers wait their turn.
  std::unique_ptr<Pass> pass;
  bool exhausted = false;
};

Reader::Reader(const std::filesystem::path& segment) : Reader(segment, find_segments(segment)) {}

Reader::Reader(const std::filesystem::path& segment, std::vector<Segment> found)
    : state_(std::make_unique<State>(segment, std::move(found))) {}

Reader::Reader(std::vector<Segment> segments)
    : state_(std::make_unique<State>(std::move(segments))) {}

Reader::~Reader() = default;

const Process& Reader::process() const {
  return state_->survey->process;
}

const Row* Reader::next() {
  State& state = *state_;
  if (!state.has_pass()) {
    return nullptr;
  }
  const Row* row = state.pass->next();
  if (row == nullptr) {
    state.end_pass();
  }
  return row;
}

void Reader::rewind() {
  state_->pass.reset();
  state_->exhausted = false;
}

void Reader::for_each_mark(const MarkVisitor& visit) const {
  const Survey& survey = *state_->survey;
  if (!survey.has_marks) {
    return;
  }
  MarkAssembler marks(survey.paths, visit);
  BlockCursor cursor(state_->segments);
  while (const std::optional<Block> block = cursor.next()) {
    if (block->kind == BlockKind::marks) {
      marks.take(block->payload, survey.unix_ns(0));
    }
  }
  marks.give_open(survey.process.heartbeat_ns.value_or(0));
}

HostSamples Reader::samples() const {
  SampleAssembler assembler{.origin_ns = state_->survey->unix_ns(0)};
  if (state_->survey->has_samples) {
    BlockCursor cursor(state_->segments);
    while (const std::optional<Block> block = cursor.next()) {
      if (block->kind == BlockKind::facts || block->kind == BlockKind::samples) {
        RecordParser(block->payload).visit_all(assembler);
      }
    }
  }
  return std::move(assembler.made);
}

std::int64_t Reader::call_count() const {
  return state_->survey->calls - state_->calls_to_skip;
}

void Reader::keep_newest(std::int64_t calls) {
  rewind();
  State& state = *state_;
  const std::int64_t kept = std::clamp<std::int64_t>(calls, 0, state.survey->calls);
  state.calls_to_skip = state.survey->calls - kept;
  state.last_news = kBeyondAllBlocks;
  state.count_as_read(kept);
}

}  // namespace nccltap::journal
