#include <nvtx3/nvToolsExt.h>

#include <string>

#include "include/nccltap.h"
#include "script.h"

namespace puppet {
namespace {

// A name that ends in `#` is different each time.
std::string name_of(const Line& line) {
  static thread_local int count = 0;
  const std::string name = line.text("name");
  return name.ends_with('#') ? name + std::to_string(count++) : name;
}

void range(const Line& line) {
  const nccltap::Range guard(name_of(line).c_str(),
                             static_cast<nccltap_category>(line.integer("category")),
                             line.has("metadata") ? line.text("metadata").c_str() : nullptr);
  run(line.body);
}

void nvtx_range(const Line& line) {
  report(line, nvtxRangePushA(name_of(line).c_str()));
  run(line.body);
  report(line, nvtxRangePop());
}

void snapshot(const Line& line) {
  nccltap_memory_snapshot(line.integer("device"), line.number("allocated", NCCLTAP_UNKNOWN),
                          line.number("reserved", NCCLTAP_UNKNOWN),
                          line.number("peak", NCCLTAP_UNKNOWN));
}

}  // namespace

Commands mark_commands() {
  return {
      {"range", range},
      {"nvtx_range", nvtx_range},
      {"range_push",
       [](const Line& line) { nccltap_range_push(name_of(line).c_str(), NCCLTAP_INHERIT, ""); }},
      {"range_pop", [](const Line& /*line*/) { nccltap_range_pop(); }},
      {"step", [](const Line& line) { nccltap_step(line.number("number", NCCLTAP_NEXT_STEP)); }},
      {"step_end", [](const Line& /*line*/) { nccltap_step_end(); }},
      {"pause_recording", [](const Line& /*line*/) { nccltap_pause(); }},
      {"resume_recording", [](const Line& /*line*/) { nccltap_resume(); }},
      {"flush", [](const Line& /*line*/) { nccltap_flush(); }},
      {"memory_snapshot", snapshot},
  };
}

}  // namespace puppet
