#pragma once

#include <cstdint>

#include "collectors/program/marks.h"
#include "collectors/writer/journal_sink.h"
#include "model/numbers.h"

namespace nccltap {

// Keeps the job's pause in step with its journal's flag. Whichever changed last wins.
class PauseFlag {
 public:
  void reconcile(JournalSink& sink, ProgramMarks& marks, std::int64_t now) {
    if (sink.is_flagged() != agreed_) {
      agreed_ = sink.is_flagged();
      marks.set_paused(agreed_);
    } else if (marks.is_paused() != agreed_ && now >= next_change_) {
      sink.set_flag(!agreed_);
      // Some file systems ignore it.
      agreed_ = sink.is_flagged();
      next_change_ = now + kSecond;
    }
  }

 private:
  bool agreed_ = false;
  // A job may pause in every step, which a shared file system should not feel.
  std::int64_t next_change_ = 0;
};

}  // namespace nccltap
