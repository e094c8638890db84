#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/python_frames.h"

namespace nccltap::analysis {

enum class Moment : std::uint8_t {
  // The earlier call on the finding's communicator from which on the sides were out of step.
  odd_call,
  // The call in the finding's operation.
  call,
  // The oldest unfinished call, or else the last one.
  last_call,
  // Where the training thread stood for long while it made no call, if it then moved on.
  stall,
  // The end of the record: the open ranges, and if it was stalled, the training thread's stack.
  end,
  // The same moment, for another thread.
  other_thread,
  // Where a slow rank's host spends the time that it loses, or hosts leave their GPUs idle.
  slow,
};

// Where in the program some ranks were.
struct Whereabouts {
  Moment moment = Moment::call;
  std::vector<int> ranks;
  // The path of the enclosing ranges. May be empty.
  std::string range;
  // A key of Result::stacks: the commonest of those with this site.
  std::optional<std::int64_t> stack;
  // The frame of it that the user should look at.
  std::optional<Site> site;
  // For a stalled thread: the line waits for the GPU.
  bool waits_for_gpu = false;
  // For Moment::slow: in a step, or each time if that is not in every step.
  std::optional<double> spent_ns;
  // For Moment::odd_call.
  std::optional<std::int64_t> seq;
};

}  // namespace nccltap::analysis
