#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "journal/records.h"
#include "journal/survey.h"
#include "model/row.h"

// What records mean for a row.
namespace nccltap::journal {

// What is known of the work on one stream between a start and an end event.
struct Bracket {
  Watch watch = Watch::calling;
  Stage stage = Stage::queued;
  Flags flags = 0;
  int result = 0;
  std::optional<std::int64_t> return_ns;
  std::optional<std::int64_t> start_ns;
  std::optional<std::int64_t> duration_ns;
  // Where there is no duration, a time by which it had ended.
  std::optional<std::int64_t> end_ns;
  std::int64_t uncertainty_ns = 0;

  void advance(Stage to, std::int64_t time_ns, Field duration, Field uncertainty);
  // Whether no further record can change it.
  [[nodiscard]] bool is_over() const;
};

// A call on its way to being a row.
struct OpenCall {
  Row row;
  // Used by the first call on each stream of a group, and by a call outside one.
  Bracket own;
  // That first call. Null if it was lost.
  OpenCall* leader = nullptr;
  std::optional<Field> group;
  std::string info;
  // What the profiler plugin has said, and how much it may yet say.
  std::optional<Bracket> kernel;
  std::optional<Stage> kernel_awaited;
  // Records were lost while it was open, so silence proves nothing.
  bool saw_gap = false;
  bool settled = false;
};

// A journal of a later release may hold values that we lack.
[[nodiscard]] Watch watch_from(Field value);
[[nodiscard]] std::optional<Stage> stage_from(Field value);

void fill_call(Row& row, const Call& call, const Survey& survey);
void fill_setup(Row& row, std::string& info, const SetupCall& setup, const Survey& survey);

// Gives the status and times to calls that were launched together, or to one alone. Streams that
// share a communicator share its kernel, and so one measurement.
void settle_launch(std::span<OpenCall* const> calls, const Survey& survey);

// Puts the plugin's times for a settled call in place of its launch's.
void apply_kernel(OpenCall& call, const Survey& survey);

}  // namespace nccltap::journal
