#include "analysis/call_text.h"

namespace nccltap::analysis {

std::string arguments_text(const Arguments& arguments) {
  std::string text;
  const auto append = [&](std::string_view part) {
    text += text.empty() ? "" : ", ";
    text += part;
  };
  if (arguments.count) {
    append("count " + std::to_string(*arguments.count));
  }
  if (arguments.dtype) {
    append(nccltap::name_of(*arguments.dtype));
  }
  if (arguments.redop) {
    append(nccltap::name_of(*arguments.redop));
  }
  if (arguments.root) {
    append("root " + std::to_string(*arguments.root));
  }
  return text;
}

std::string call_text(const Arguments& arguments) {
  if (arguments.is_barrier) {
    return "Barrier";
  }
  const std::string name(arguments.op == Op::other ? "a collective"
                                                   : nccltap::name_of(arguments.op));
  const std::string text = arguments_text(arguments);
  return text.empty() ? name : name + '(' + text + ')';
}

}  // namespace nccltap::analysis
