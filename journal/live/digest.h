#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "journal/live/row_choice.h"
#include "journal/live/tail.h"
#include "journal/reader.h"
#include "model/row.h"

namespace nccltap::journal {

// A short journal in memory that stands in for a long one: the facts of all but long-gone
// communicators, the last pulse, stall and pauses, the newest calls, and the older ones that
// RowChoice picks. The ordinary Reader makes its rows.
class Digest final : public BlockSink, public RowSource {
 public:
  using RowVisitor = std::function<void(const Row&)>;

  // `count` sees each row of the long journal once, when it is over.
  explicit Digest(RowVisitor count) : count_(std::move(count)) {}

  // How many finished calls are recent.
  void set_window(std::size_t calls) { window_ = std::max<std::size_t>(calls, 1); }

  void take(const Block& block) override;
  void lose(Loss loss) override;
  void start_over() override;
  // After some blocks, and before anything below is used.
  void settle();

  // Whether it is known yet which process wrote it. Until then it is no RowSource.
  [[nodiscard]] bool is_readable() const { return reader_ != nullptr; }
  [[nodiscard]] const Process& process() const override { return reader_->process(); }
  [[nodiscard]] const Row* next() override;
  void rewind() override { reader_->rewind(); }

  // The communicators that the process aborted, and then worked on without.
  [[nodiscard]] const std::set<CommId>& outlived() const { return state_.outlived; }
  // From now on the rows on these communicators are over, and part of no operation.
  void close_rows_on(const std::set<CommId>& comms) { closed_ = comms; }

  [[nodiscard]] bool left_calls_out() const { return state_.left_calls_out; }
  [[nodiscard]] std::int64_t recent_span_ns() const { return state_.kept.span_ns; }
  [[nodiscard]] std::optional<std::int64_t> oldest_open_ns() const { return state_.oldest_open_ns; }
  // Calls that the job dropped, or that were gone or damaged before they could be read.
  [[nodiscard]] std::int64_t calls_lost() const;
  // How long it has run since its heartbeat last came back after a silence, if that has happened.
  [[nodiscard]] std::optional<std::int64_t> awake_ns() const;

 private:
  struct State {
    State();

    // Each is a whole segment.
    std::string facts;
    std::string calls;
    std::string ending;
    std::unordered_set<std::size_t> fact_hashes;
    bool has_identity = false;
    bool rows_changed = false;
    std::size_t abridged_size = 0;

    std::deque<Span> pauses;
    // The blocks from the last Snapshot on.
    std::string stall;
    Pulse pulse{.timer_silence = kNone};
    bool knows_last_pulse = false;
    std::optional<Field> woke_at;
    // As tallies and pulses count them.
    std::optional<Field> calls_before_first;
    Field calls_seen = 0;
    Field calls_written = 0;

    KeptCalls kept;
    // The ids of the kept rows that were counted, sorted.
    std::vector<std::int64_t> counted;
    std::set<CommId> outlived;
    // By parent.
    std::map<CommId, int> forgotten_splits;
    std::optional<std::int64_t> oldest_open_ns;
    bool left_calls_out = false;
    bool left_open_calls_out = false;
  };

  void take_calls(const Block& block);
  void take_facts(const Block& block);
  void take_pulse(const Pulse& pulse);
  void take_span(Span span);
  void shorten_if_long();
  void shorten();
  [[nodiscard]] std::vector<Segment> segments();

  RowVisitor count_;
  std::size_t window_ = 1;
  State state_;
  std::set<CommId> closed_;
  std::unique_ptr<Reader> reader_;
  Row changed_;
};

}  // namespace nccltap::journal
