// Streams as in-order timelines. Nothing runs in real time: whoever calls advance() works out when
// each entry starts and ends, a little ahead of the present.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "core/clock.h"

namespace gpusim {

// A point in a stream.
struct Mark {
  Time at = kNever;
};

using MarkPtr = std::shared_ptr<Mark>;

// Something that takes time on a stream.
class Work {
 public:
  virtual ~Work() = default;

  // When it starts, having reached the head of its stream then. kNever while it cannot tell.
  virtual Time start_from(Time head) const { return head; }
  // Called, with the same `start`, until it returns an end that is no later than `horizon`.
  // It returns kNever while it cannot tell.
  virtual Time run(Time start, Time horizon) = 0;
};

// What an entry holds up, in other streams that share its hardware queue, until it has started.
enum class QueueUse { passes, holds };

struct HardwareQueue {
  MarkPtr last_started;
};

struct Command {
  std::unique_ptr<Work> work;  // Null takes no time.
  std::vector<MarkPtr> after;
  QueueUse queue_use = QueueUse::passes;
};

class Timeline : public std::enable_shared_from_this<Timeline> {
 public:
  explicit Timeline(std::shared_ptr<HardwareQueue> hardware) : hardware_(std::move(hardware)) {}

  // Returns the command's end.
  MarkPtr push(Command command);
  // Null if nothing was ever pushed.
  const MarkPtr& tail() const { return tail_; }
  Time last_pushed() const { return last_pushed_; }
  std::size_t depth() const { return pending_.size(); }
  // Drops what has not ended, as the end of its context does.
  void abandon();

  // Returns whether anything ended.
  bool advance(Time horizon);

 private:
  struct Pending {
    Command command;
    Time earliest;
    MarkPtr started;
    MarkPtr ended;
  };

  std::shared_ptr<HardwareQueue> hardware_;
  std::deque<Pending> pending_;
  MarkPtr tail_;
  Time last_pushed_ = 0;
  Time last_end_ = 0;
  bool listed_ = false;

  friend bool advance();
};

// Resolves all that can be resolved in this process. Returns whether anything ended.
bool advance();
// For work that has not ended, but has done something that other work may be waiting for.
void note_progress();

// A null mark has always passed.
bool has_passed(const MarkPtr& mark);
// Releases the lock while it waits, and calls `check`, which may throw, in between.
void wait_for(MarkPtr mark, const std::function<void()>& check = {});

void forget_timelines_after_fork();

}  // namespace gpusim
