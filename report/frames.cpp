#include "report/frames.h"

#include <algorithm>

#include "model/numbers.h"
#include "model/python_frames.h"

namespace nccltap::report {
namespace {

std::string without_folder(const std::string& path) {
  return path.substr(path.rfind('/') + 1);
}

}  // namespace

std::string NamedFrame::name() const {
  if (!function.empty()) {
    return function;
  }
  return file.empty() ? "(code in no file)" : without_folder(file) + "+0x" + to_hex(address);
}

std::string NamedFrame::text() const {
  if (is_inlined && function.empty()) {
    return source.empty() ? "inlined code" : "inlined code at " + source;
  }
  if (!source.empty()) {
    // The start of a package's path says only where it is installed.
    constexpr std::string_view kPackages = "-packages/";
    const std::size_t folder = is_python ? source.rfind(kPackages) : std::string::npos;
    return name() + " at " +
           source.substr(folder == std::string::npos ? 0 : folder + kPackages.size()) +
           (is_inlined ? " (inlined)" : "");
  }
  return function.empty() || file.empty() ? name() : function + " (" + without_folder(file) + ')';
}

std::vector<NamedFrame> frames_of(std::int64_t stack, const Stacks& stacks,
                                  const Symbols& symbols) {
  std::vector<NamedFrame> named;
  for (const Frame& frame : stacks.frames.at(stack)) {
    const auto file = stacks.files.find(frame.file);
    NamedFrame own{.file = file == stacks.files.end() ? "" : file->second.path,
                   .address = frame.address};
    if (file != stacks.files.end() && !file->second.python_function.empty()) {
      own.function = file->second.python_function;
      own.source =
          own.function == kFramesLeftOut ? "" : own.file + ':' + std::to_string(frame.address);
      own.is_python = true;
    } else if (const auto found = symbols.find({frame.file, frame.address});
               found != symbols.end()) {
      for (const SourceLine& line : found->second.inlined) {
        named.push_back({line.function, line.source, own.file, own.address, true});
      }
      own.function = found->second.function;
      own.source = found->second.source;
    }
    named.push_back(std::move(own));
  }
  return named;
}

std::vector<std::string> stack_lines(std::vector<NamedFrame> frames) {
  std::ranges::stable_partition(frames, &NamedFrame::is_python);
  // For a job that is itself installed, its own package's frames are worth a line each.
  Authorship shown = Authorship::framework;
  for (const NamedFrame& frame : frames) {
    shown = frame.is_python ? std::min(shown, authorship_of(frame.file)) : shown;
  }
  const auto is_passed_over = [shown](const NamedFrame& frame) {
    return frame.is_python && shown < Authorship::script && authorship_of(frame.file) > shown;
  };
  std::vector<std::string> lines;
  for (auto frame = frames.begin(); frame != frames.end();) {
    const auto next = std::find_if_not(frame, frames.end(), is_passed_over);
    if (frame != frames.begin() && next - frame > 1) {
      lines.push_back('(' + std::to_string(next - frame) + " frames in libraries)");
      frame = next;
    } else {
      lines.push_back((frame++)->text());
    }
  }
  return lines;
}

}  // namespace nccltap::report
