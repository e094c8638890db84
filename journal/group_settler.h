#pragma once

#include <span>
#include <string>
#include <vector>

#include "journal/open_call.h"
#include "journal/size_cache.h"
#include "journal/survey.h"
#include "model/row.h"

namespace nccltap::journal {

// Gives a group's members the bracket of their launch, and their portions of it. Streams that
// share a communicator share its kernel, and so one measurement.
class GroupSettler {
 public:
  explicit GroupSettler(const Survey& survey) : survey_(survey) {}

  // Where members may be missing, the bytes are not those of the measurement: no bandwidth.
  void settle(std::span<OpenCall* const> members, bool is_whole);

 private:
  void settle_launch(std::span<OpenCall* const> calls, Bracket joint, bool is_whole);
  void apportion(std::span<OpenCall* const> calls, bool is_whole);

  const Survey& survey_;
  // Kept for their memory.
  std::vector<Row> rows_;
  std::vector<Row*> measured_;
  std::string info_;
  SizeCache sizes_;
};

}  // namespace nccltap::journal
