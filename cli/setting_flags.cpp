#include "cli/setting_flags.h"

#include <array>
#include <cstdlib>
#include <string_view>

#include "console/errors.h"
#include "console/values.h"
#include "model/numbers.h"
#include "model/vocabulary.h"

namespace nccltap::cli {
namespace {

std::string checked_folder(std::string_view text) {
  if (text.empty()) {
    throw UsageError("the folder's name is empty");
  }
  return std::string(text);
}

std::string checked_level(std::string_view text) {
  return one_of(text, {"off", "basic", "detailed", "full"});
}

std::string checked_timing(std::string_view text) {
  return one_of(text, {"auto", "events", "poll", "kernel", "host"});
}

std::string checked_sample(std::string_view text) {
  if (equal_ignoring_case(text, "auto")) {
    return "auto";
  }
  if (parse_integer<int>(text).value_or(0) < 1) {
    throw UsageError("expected a whole number from 1 up, or auto, not '" + std::string(text) + "'");
  }
  return std::string(text);
}

std::string checked_export(std::string_view text) {
  std::string formats;
  for (const std::string& part : split_at_commas(text)) {
    formats += (formats.empty() ? "" : ",") + one_of(part, {"csv", "chrome", "none"});
  }
  if (formats != "none" && formats.find("none") != std::string::npos) {
    throw UsageError("none cannot be combined with a format");
  }
  return formats;
}

std::string checked_switch(std::string_view text) {
  return one_of(text, {"0", "1"});
}

std::string checked_size(std::string_view text) {
  return std::to_string(positive_number(text));
}

std::string checked_log(std::string_view text) {
  return one_of(text, {"quiet", "warn", "info", "debug"});
}

std::string checked_clock(std::string_view text) {
  return one_of(text, {"auto", "monotonic"});
}

struct SettingFlag {
  const char* names;
  const char* value_name;
  const char* variable;
  std::string (*checked)(std::string_view);
  const char* help;
};

constexpr std::array<SettingFlag, 11> kFlags{{
    {"-o,--output,--dir", "DIR", "NCCL_TAP_DIR", checked_folder,
     "Where the files go (nccltap-out); %h, %p and %q{VAR} expand"},
    {"--level", "LEVEL", "NCCL_TAP_LEVEL", checked_level, "off, basic (default), detailed or full"},
    {"--timing", "MODE", "NCCL_TAP_TIMING", checked_timing,
     "auto (default), events, poll, kernel or host"},
    {"--sample", "N", "NCCL_TAP_SAMPLE", checked_sample, "Time one launch in N (1), or auto"},
    {"--export", "FORMATS", "NCCL_TAP_EXPORT", checked_export,
     "What each rank leaves beside its journal (csv,chrome), or none"},
    {"--nvtx", "0|1", "NCCL_TAP_NVTX", checked_switch, "Emit NVTX ranges (1)"},
    {"--python", "0|1", "NCCL_TAP_PYTHON", checked_switch, "Record Python's stacks (1)"},
    {"--health", "0|1", "NCCL_TAP_HEALTH", checked_switch,
     "Record the GPUs' and ports' health (1)"},
    {"--max-mb", "N", "NCCL_TAP_MAX_MB", checked_size, "Cap on each process's journal (1024)"},
    {"--log", "LEVEL", "NCCL_TAP_LOG", checked_log,
     "The library's messages: quiet, warn (default), info or debug"},
    {"--clock", "CLOCK", "NCCL_TAP_CLOCK", checked_clock,
     "auto (default), or monotonic to avoid the cycle counter"},
}};

}  // namespace

void add_setting_flags(const Subcommand& subcommand, EnvironmentChanges& variables) {
  for (const SettingFlag& flag : kFlags) {
    subcommand.option(flag.names, flag.value_name, flag.help,
                      [&flag, &variables](const std::string& value) {
                        variables[flag.variable] = flag.checked(value);
                      });
  }
}

std::string setting_of(const EnvironmentChanges& variables, const std::string& name) {
  if (const auto given = variables.find(name); given != variables.end()) {
    return given->second.value_or("");
  }
  const char* const inherited = std::getenv(name.c_str());
  return inherited != nullptr ? inherited : "";
}

}  // namespace nccltap::cli
