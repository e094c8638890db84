#include "shim/program_api.h"

#include <pthread.h>

#include <cerrno>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

#include "collectors/log.h"
#include "collectors/program/marks.h"
#include "collectors/program/program_ranges.h"
#include "collectors/shield.h"
#include "collectors/tracer.h"
#include "shim/lifecycle.h"
#include "shim/loaded_objects.h"
#include "shim/settings/settings.h"

namespace nccltap::shim {
namespace {

constexpr std::int64_t kLastStep = std::numeric_limits<std::uint32_t>::max() - 1;

constinit bool is_wanted = false;
constinit ProgramRanges ranges;

// Not a function's static, whose guard a forked child could inherit locked.
void read_settings_once() {
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    shielded([] {
      const Config config = read_settings().config;
      is_wanted = config.level != Level::off;
      if (is_wanted && config.nvtx) {
        ranges.connect(find_and_pin);
      }
    });
  });
}

template <typename Action>
void with_marks(Action action) noexcept {
  const int jobs_errno = errno;
  read_settings_once();
  if (is_wanted && !is_switched_off.load(std::memory_order_relaxed)) {
    shielded([&] { action(ProgramMarks::of_process()); });
  }
  errno = jobs_errno;
}

std::optional<std::int64_t> if_known(std::int64_t value) {
  return value >= 0 ? std::optional(value) : std::nullopt;
}

void range_push(const char* name, int category, const char* metadata) {
  with_marks([&](ProgramMarks& marks) {
    const char* const shown = name != nullptr && *name != '\0' ? name : "(unnamed)";
    const bool is_known = category >= NCCLTAP_INHERIT && category <= NCCLTAP_DATA;
    const Category taken =
        marks.push(shown, is_known ? static_cast<Category>(category) : Category::none,
                   metadata != nullptr ? metadata : "");
    ranges.push(shown, taken, metadata);
  });
}

void range_pop() {
  with_marks([](ProgramMarks& marks) {
    if (marks.pop()) {
      ranges.pop();
    }
  });
}

void step_end() {
  with_marks([](ProgramMarks& marks) {
    marks.end_step();
    ranges.end_step();
  });
}

void step_begin(std::int64_t number) {
  if (number > kLastStep) {
    log::fault("a step's number is above 4294967294, so its calls belong to no step");
    step_end();
    return;
  }
  with_marks([&](ProgramMarks& marks) {
    ranges.begin_step(
        marks.begin_step(number >= 0 ? std::optional<std::uint32_t>(number) : std::nullopt));
  });
}

void set_paused(int paused) {
  with_marks([&](ProgramMarks& marks) { marks.set_paused(paused != 0); });
}

void flush() {
  with_marks([](ProgramMarks& /*marks*/) {
    if (Tracer* tracer = running_tracer()) {
      tracer->flush();
    }
  });
}

void memory_snapshot(int device, std::int64_t allocated, std::int64_t reserved, std::int64_t peak) {
  with_marks([&](ProgramMarks& marks) {
    marks.add({.device = device >= 0 ? std::optional(device) : std::nullopt,
               .allocated = if_known(allocated),
               .reserved = if_known(reserved),
               .peak = if_known(peak)});
  });
}

}  // namespace
}  // namespace nccltap::shim

// NOLINTNEXTLINE(readability-identifier-naming): an exported C name.
const nccltap_api nccltap_api_v1{.range_push = nccltap::shim::range_push,
                                 .range_pop = nccltap::shim::range_pop,
                                 .step_begin = nccltap::shim::step_begin,
                                 .step_end = nccltap::shim::step_end,
                                 .set_paused = nccltap::shim::set_paused,
                                 .flush = nccltap::shim::flush,
                                 .memory_snapshot = nccltap::shim::memory_snapshot};
