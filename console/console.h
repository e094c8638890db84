#pragma once

#include <mutex>
#include <string>
#include <string_view>

#include "report/palette.h"

namespace nccltap {

// A result, on standard output. Throws std::system_error if it cannot be written.
void print(std::string_view text);

// Whether standard output is a terminal that can be steered.
[[nodiscard]] bool prints_to_terminal();
// Coloured there, unless NO_COLOR is set.
[[nodiscard]] report::Palette palette_for_printing();

// A message, on standard error. It may hold names from the job: of their control characters, only
// line breaks get through.
void tell(std::string_view message);

// Draws on standard error if that is a terminal, and leaves no trace.
class ProgressBar {
 public:
  explicit ProgressBar(std::string label);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  // From 0 to 1, on any thread.
  void show(double done);

 private:
  std::string label_;
  bool on_terminal_;
  std::mutex mutex_;
  int percent_shown_ = -1;
};

}  // namespace nccltap
