#include "cli/watch/outputs.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <system_error>

#include "console/console.h"
#include "exporters/output_file.h"
#include "report/terminal.h"

namespace nccltap::cli {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr std::string_view kClearScreen = "\x1b[H\x1b[J";
constexpr Duration kLogInterval = 30s;

// The verdict is at the top, so the rest must not scroll it away.
std::size_t lines_that_fit(std::string_view text) {
  winsize screen{};
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen) != 0 || screen.ws_col == 0) {
    return text.size();
  }
  std::size_t lines = 0;
  for (std::size_t rows = 0; !text.empty(); ++lines) {
    const std::string_view line = text.substr(0, text.find('\n'));
    rows += 1 + ((std::max<std::size_t>(report::width_of(line), 1) - 1) / screen.ws_col);
    if (rows >= screen.ws_row) {
      break;
    }
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return lines;
}

std::string_view first_lines(std::string_view text, std::size_t lines) {
  std::size_t end = 0;
  for (; lines > 0 && end < text.size(); --lines) {
    end = std::min(text.find('\n', end), text.size() - 1) + 1;
  }
  return text.substr(0, end);
}

}  // namespace

Display::Display(std::optional<Duration> interval, Form form)
    : form_(form), interval_(interval.value_or(form == Form::screen ? Duration() : kLogInterval)) {}

void Display::offer(const report::LiveStatus& status) {
  decltype(blame_) blame;
  for (const analysis::Finding& finding : status.findings) {
    blame.emplace_back(finding.cause, Demand::of(finding));
  }
  const bool has_changed = status.state != state_ || blame != blame_;
  if (shown_at_ && Clock::now() - *shown_at_ < interval_ && !has_changed && !status.is_final) {
    return;
  }
  const std::string text = form_ == Form::json ? report::json_line_of(status)
                                               : report::text_of(status, palette_for_printing());
  if (form_ == Form::screen) {
    // Colours take no room.
    const std::size_t lines =
        status.is_final ? text.size() : lines_that_fit(report::text_of(status, {}));
    print(std::string(kClearScreen).append(first_lines(text, lines)));
  } else {
    print(shown_at_ && form_ == Form::text ? '\n' + text : text);
  }
  shown_at_ = Clock::now();
  state_ = status.state;
  blame_ = std::move(blame);
}

MetricsFile::MetricsFile(fs::path path) : path_(std::move(path)) {
  // OutputFile writes through a link directly, where a scrape could find half of it.
  std::error_code error;
  if (fs::is_regular_file(path_, error)) {
    path_ = fs::canonical(path_);
  }
  const OutputFile trial(path_);
}

void MetricsFile::write(const report::LiveStatus& status) {
  try {
    OutputFile file(path_);
    file.write(report::prometheus_text_of(status));
    file.commit();
    is_failing_ = false;
  } catch (const std::system_error& error) {
    if (!std::exchange(is_failing_, true)) {
      tell(std::string("the metrics cannot be written: ") + error.what());
    }
  }
}

}  // namespace nccltap::cli
