#include "console/console.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "exporters/output_file.h"
#include "report/terminal.h"

namespace nccltap {
namespace {

constexpr int kBarWidth = 30;

// With standard error gone, there is nobody left to tell.
void write_to_stderr(const std::string& text) {
  std::fputs(text.c_str(), stderr);
}

}  // namespace

void print(std::string_view text) {
  OutputFile out("-");
  out.write(text);
  out.commit();
}

bool prints_to_terminal() {
  const char* const terminal = std::getenv("TERM");
  return isatty(STDOUT_FILENO) == 1 &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

report::Palette palette_for_printing() {
  const char* const refusal = std::getenv("NO_COLOR");
  return {.is_coloured = prints_to_terminal() && (refusal == nullptr || *refusal == '\0')};
}

void tell(std::string_view message) {
  std::string text = "nccltap: ";
  while (!message.empty()) {
    const std::string_view line = message.substr(0, message.find('\n'));
    message.remove_prefix(std::min(line.size() + 1, message.size()));
    text += report::printable(line) + '\n';
  }
  write_to_stderr(text);
}

ProgressBar::ProgressBar(std::string label)
    : label_(std::move(label)), on_terminal_(isatty(STDERR_FILENO) == 1) {}

ProgressBar::~ProgressBar() {
  if (percent_shown_ >= 0) {
    const std::size_t width = label_.size() + kBarWidth + std::string_view(" [] 100%").size();
    write_to_stderr('\r' + std::string(width, ' ') + '\r');
  }
}

void ProgressBar::show(double done) {
  if (!on_terminal_) {
    return;
  }
  const int percent = std::clamp(static_cast<int>(done * 100), 0, 100);
  const std::lock_guard lock(mutex_);
  if (percent > percent_shown_) {
    percent_shown_ = percent;
    const std::string filled(static_cast<std::size_t>(percent * kBarWidth / 100), '#');
    write_to_stderr(fmt::format("\r{} [{:<{}}] {:3}%", label_, filled, kBarWidth, percent));
  }
}

}  // namespace nccltap
