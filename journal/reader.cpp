#include "journal/reader.h"

#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "journal/block_cursor.h"
#include "journal/record_parser.h"
#include "journal/row_assembler.h"
#include "journal/segments.h"
#include "journal/survey.h"

namespace nccltap::journal {
namespace {

// One reading of the rows, from the start.
class Pass {
 public:
  Pass(std::span<const Segment> segments, const Survey& survey, std::int64_t calls_to_skip)
      : survey_(survey),
        cursor_(segments),
        assembler_(survey),
        next_setup_(survey.setups.begin()),
        calls_to_skip_(calls_to_skip) {}

  const Row* next() {
    if (call_ == nullptr) {
      call_ = next_call();
    }
    if (next_setup_ != survey_.setups.end() && (call_ == nullptr || next_setup_->first < call_->id))
        [[unlikely]] {
      fill_setup(setup_, setup_info_, next_setup_->second, survey_);
      ++next_setup_;
      return &setup_;
    }
    return std::exchange(call_, nullptr);
  }

 private:
  const Row* next_call() {
    while (true) {
      if (const Row* row = assembler_.take()) {
        return row;
      }
      if (finished_) {
        return nullptr;
      }
      if (!parser_.visit_next(assembler_) && !open_next_block()) {
        assembler_.finish();
        finished_ = true;
      }
    }
  }

  bool open_next_block() {
    while (const std::optional<Block> block = cursor_.next()) {
      if (cursor_.take_gap()) {
        assembler_.note_gap();
      }
      if (block->kind != BlockKind::calls) {
        continue;
      }
      parser_ = RecordParser(block->payload);
      if (calls_to_skip_ <= 0) {
        return true;
      }
      parser_.visit_next([this](const Tally& tally) { calls_to_skip_ -= calls_in(tally); });
    }
    parser_ = RecordParser();
    return false;
  }

  const Survey& survey_;
  BlockCursor cursor_;
  RecordParser parser_;
  RowAssembler assembler_;
  const Row* call_ = nullptr;
  std::map<Field, SetupCall>::const_iterator next_setup_;
  Row setup_;
  std::string setup_info_;
  std::int64_t calls_to_skip_;
  bool finished_ = false;
};

// Blocks are skipped whole, so this is the first block boundary at or after `wanted` calls.
std::int64_t calls_in_blocks_covering(std::span<const Segment> segments, std::int64_t wanted) {
  std::int64_t calls = 0;
  BlockCursor cursor(segments);
  while (calls < wanted) {
    const std::optional<Block> block = cursor.next();
    if (!block) {
      break;
    }
    if (block->kind == BlockKind::calls) {
      RecordParser(block->payload).visit_next([&](const Tally& tally) {
        calls += calls_in(tally);
      });
    }
  }
  return calls;
}

}  // namespace

struct Reader::State {
  explicit State(const std::filesystem::path& segment)
      : segments(find_segments(segment)), survey(segments) {}

  std::vector<Segment> segments;
  Survey survey;
  std::int64_t calls_to_skip = 0;
  // Made on demand: most of thousands of readers wait their turn.
  std::unique_ptr<Pass> pass;
  bool exhausted = false;
};

Reader::Reader(const std::filesystem::path& segment) : state_(std::make_unique<State>(segment)) {}

Reader::~Reader() = default;

const Process& Reader::process() const {
  return state_->survey.process;
}

const Row* Reader::next() {
  State& state = *state_;
  if (!state.pass) [[unlikely]] {
    if (state.exhausted) {
      return nullptr;
    }
    state.pass = std::make_unique<Pass>(state.segments, state.survey, state.calls_to_skip);
  }
  const Row* row = state.pass->next();
  if (row == nullptr) [[unlikely]] {
    state.pass.reset();
    state.exhausted = true;
  }
  return row;
}

void Reader::rewind() {
  state_->pass.reset();
  state_->exhausted = false;
}

std::int64_t Reader::call_count() const {
  return state_->survey.calls - state_->calls_to_skip;
}

void Reader::keep_newest(std::int64_t calls) {
  rewind();
  State& state = *state_;
  const std::int64_t skipped = calls_in_blocks_covering(state.segments, state.survey.calls - calls);
  state.survey.process.dropped += skipped - state.calls_to_skip;
  state.calls_to_skip = skipped;
}

}  // namespace nccltap::journal
