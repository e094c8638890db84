#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "journal/open_call.h"
#include "journal/survey.h"
#include "model/bandwidth.h"

namespace nccltap::journal {

// Gives a group's members the bracket of their launch, and their portions of it. Streams that
// share a communicator share its kernel, and so one measurement.
class GroupSettler {
 public:
  explicit GroupSettler(const Survey& survey) : survey_(survey) {}

  // Where members may be missing, the bytes are not those of the measurement: no bandwidth.
  void settle(std::span<OpenCall* const> members, bool is_whole);

 private:
  void settle_streams(std::span<OpenCall* const> members, bool is_whole);
  void settle_launch(std::span<OpenCall* const> calls, const Bracket& joint, bool is_whole);
  void apportion(std::span<OpenCall* const> calls, std::int64_t duration, bool is_whole);
  void add_measured(OpenCall& call);

  const Survey& survey_;
  // Kept for their memory.
  std::vector<OpenCall*> measured_;
  std::vector<LaunchMember> members_;
};

}  // namespace nccltap::journal
