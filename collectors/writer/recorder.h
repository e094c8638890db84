#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "collectors/host_clock.h"
#include "collectors/program/marks.h"
#include "collectors/program/pause_flag.h"
#include "collectors/threads.h"
#include "collectors/writer/fact_queue.h"
#include "collectors/writer/journal_sink.h"
#include "collectors/writer/mailboxes.h"
#include "collectors/writer/run_link.h"
#include "journal/block_builder.h"

namespace nccltap {

class Timer;

// The writer thread: it empties the mailboxes into the journal, and never calls CUDA.
class Recorder {
 public:
  // Runs on the writer thread, once the journal with that stem is complete.
  using Epilogue = std::function<void(const std::filesystem::path& stem)>;

  Recorder(const HostClock& host, Mailboxes& mailboxes, FactQueue& fact_queue,
           JournalSink::Naming naming);

  void start();
  void follow(Timer& timer) { timer_ = &timer; }
  void wake() { rounds_.wake(); }
  // Whether all that had been queued was handled in time.
  bool flush(std::int64_t limit_ns) { return rounds_.run_one(limit_ns); }
  // Ends the journal. Returns whether that and the epilogue were done in time.
  bool finish(Epilogue epilogue, std::int64_t limit_ns);

 private:
  struct Source {
    Mailbox* mailbox = nullptr;
    // Its front call is on record as `calling`.
    bool front_is_written = false;
    std::int64_t notices_lost = 0;
  };

  void run();
  // Returns how many calls and marks it wrote.
  std::int64_t do_round(bool is_last);
  void add_new_sources();
  [[nodiscard]] bool look_at_sources();
  [[nodiscard]] bool open_journal();
  void write_returns();
  std::int64_t write_calls();
  void write_call(const CallEntry& entry, bool has_returned);
  template <typename Record>
  void fill_return(Record& record, const CallEntry& entry);
  void write_notices(std::int64_t up_to_id);
  void write_notice(const LaunchUpdate& notice);
  void write_failure(std::int64_t id);
  [[nodiscard]] ProgramMarks::Batch take_marks();
  void write_marks(ProgramMarks::Batch& batch);
  void notice_stop();
  void write_pulse(bool timer_is_stalled, bool is_last);
  void hand_over();

  const HostClock& host_;
  Mailboxes& mailboxes_;
  FactQueue& fact_queue_;
  ProgramMarks& program_ = ProgramMarks::of_process();
  PauseFlag pause_flag_;
  JournalSink sink_;
  TickScale scale_;
  Rounds rounds_;
  std::atomic<Timer*> timer_{nullptr};
  std::vector<Source> sources_;
  std::vector<Source*> active_;
  std::vector<Mailbox*> with_notices_;

  // Facts wait here until they are on disk: rows are useless without them.
  std::string facts_;
  std::string bytes_;
  journal::BlockBuilder calls_{journal::BlockKind::calls, bytes_};
  journal::BlockBuilder marks_{journal::BlockKind::marks, bytes_};
  std::int64_t marks_dropped_ = 0;
  journal::BlockBuilder pulses_{journal::BlockKind::pulse, bytes_};
  std::optional<journal::Pulse> last_pulse_;
  bool repeat_identity_ = false;
  bool lost_blocks_ = false;
  std::int64_t now_ = 0;
  // Of the last round that had news of a call.
  std::int64_t last_news_ = 0;
  RunLink run_;

  Epilogue epilogue_;
  std::atomic<bool> should_finish_{false};
  std::atomic<bool> has_finished_{false};
};

}  // namespace nccltap
