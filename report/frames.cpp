#include "report/frames.h"

#include "model/numbers.h"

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
    return name() + " at " + source + (is_inlined ? " (inlined)" : "");
  }
  return function.empty() ? name() : function + " (" + without_folder(file) + ')';
}

std::vector<NamedFrame> frames_of(std::int64_t stack, const Stacks& stacks,
                                  const Symbols& symbols) {
  std::vector<NamedFrame> named;
  for (const Frame& frame : stacks.frames.at(stack)) {
    const auto file = stacks.files.find(frame.file);
    NamedFrame own{.file = file == stacks.files.end() ? "" : file->second.path,
                   .address = frame.address};
    if (const auto found = symbols.find({frame.file, frame.address}); found != symbols.end()) {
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

}  // namespace nccltap::report
