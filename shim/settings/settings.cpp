#include "shim/settings/settings.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "collectors/gpu/sampling.h"
#include "collectors/program/launcher.h"
#include "model/numbers.h"
#include "model/vocabulary.h"

namespace nccltap::shim {
namespace {

constexpr std::string_view kPrefix = "NCCL_TAP_";
constexpr std::uint64_t kMostMegabytes = std::uint64_t{1} << 32;

std::string_view trimmed(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  return first == std::string_view::npos
             ? std::string_view()
             : text.substr(first, text.find_last_not_of(" \t\r\n") + 1 - first);
}

// The words are in the order of the enumerators.
template <typename Choice>
bool choose(std::string_view text, std::initializer_list<std::string_view> words, Choice& choice) {
  const auto* word = std::ranges::find_if(
      words, [&](std::string_view known) { return equal_ignoring_case(known, trimmed(text)); });
  if (word != words.end()) {
    choice = static_cast<Choice>(word - words.begin());
  }
  return word != words.end();
}

bool choose_switch(std::string_view text, bool& choice) {
  return choose(text, {"0", "1"}, choice) || choose(text, {"off", "on"}, choice) ||
         choose(text, {"false", "true"}, choice) || choose(text, {"no", "yes"}, choice);
}

bool set_folder(std::string_view text, Settings& settings) {
  std::string folder;
  while (!text.empty()) {
    std::size_t used = 2;
    if (text.front() != '%') {
      folder += text.front();
      used = 1;
    } else if (text.starts_with("%%")) {
      folder += '%';
    } else if (text.starts_with("%h")) {
      folder += host_name();
    } else if (text.starts_with("%p")) {
      folder += std::to_string(getpid());
    } else if (const std::size_t close = text.find('}');
               text.starts_with("%q{") && close != std::string_view::npos) {
      folder += variable(std::string(text.substr(3, close - 3)).c_str());
      used = close + 1;
    } else {
      return false;
    }
    text.remove_prefix(used);
  }
  if (!folder.empty()) {
    settings.config.folder = folder;
  }
  return !folder.empty();
}

bool set_sample(std::string_view text, Settings& settings) {
  Config& config = settings.config;
  config.sample_automatically = equal_ignoring_case(trimmed(text), "auto");
  const std::uint64_t one_in = parse_integer<std::uint64_t>(trimmed(text)).value_or(0);
  if (one_in > 0) {
    // To the nearest power of two, and up from halfway.
    const std::uint64_t bounded = std::min(one_in, std::uint64_t{1} << kLargestSampleShift);
    const auto below = static_cast<unsigned>(std::bit_width(bounded)) - 1;
    config.sample_shift = below + (2 * bounded >= (std::uint64_t{3} << below) ? 1 : 0);
  }
  return one_in > 0 || config.sample_automatically;
}

bool set_export(std::string_view text, Settings& settings) {
  enum class Format : std::uint8_t { csv, chrome, none };
  std::array<bool, 3> named{};
  while (!text.empty()) {
    const std::size_t length = std::min(text.find(','), text.size());
    Format format{};
    if (!choose(text.substr(0, length), {"csv", "chrome", "none"}, format)) {
      return false;
    }
    named[static_cast<std::size_t>(format)] = true;
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  const auto [csv, chrome, none] = named;
  if (none && (csv || chrome)) {
    return false;
  }
  settings.config.export_csv = csv;
  settings.config.export_chrome = chrome;
  return true;
}

bool set_cap(std::string_view text, Settings& settings) {
  const std::uint64_t megabytes = parse_integer<std::uint64_t>(trimmed(text)).value_or(0);
  if (megabytes > 0) {
    settings.config.max_bytes = std::min(megabytes, kMostMegabytes) << 20;
  }
  return megabytes > 0;
}

struct SettingParser {
  std::string_view name;
  std::string_view valid;
  std::string_view fallback;
  bool (*set)(std::string_view text, Settings& settings);
};

constexpr std::array kSettings{
    SettingParser{"DIR", "a folder, in which %h, %p, %q{VARIABLE} and %% expand", "nccltap-out",
                  set_folder},
    SettingParser{
        "LEVEL", "off, basic, detailed or full", "basic",
        [](std::string_view text, Settings& settings) {
          return choose(text, {"off", "basic", "detailed", "full"}, settings.config.level);
        }},
    SettingParser{
        "TIMING", "auto, events, poll, kernel or host", "auto",
        [](std::string_view text, Settings& settings) {
          return choose(text, {"auto", "events", "poll", "kernel", "host"}, settings.config.timing);
        }},
    SettingParser{"SAMPLE", "a whole number from 1, or auto", "1", set_sample},
    SettingParser{"EXPORT", "csv, chrome, both with a comma, or none", "csv,chrome", set_export},
    SettingParser{"NVTX", "0 or 1", "1",
                  [](std::string_view text, Settings& settings) {
                    return choose_switch(text, settings.config.nvtx);
                  }},
    SettingParser{"PYTHON", "0 or 1", "1",
                  [](std::string_view text, Settings& settings) {
                    return choose_switch(text, settings.config.python);
                  }},
    SettingParser{"HEALTH", "0 or 1", "1",
                  [](std::string_view text, Settings& settings) {
                    return choose_switch(text, settings.config.health);
                  }},
    SettingParser{"MAX_MB", "a whole number from 1", "1024", set_cap},
    SettingParser{"LOG", "quiet, warn, info or debug", "warn",
                  [](std::string_view text, Settings& settings) {
                    return choose(text, {"quiet", "warn", "info", "debug"}, settings.log_level);
                  }},
    SettingParser{"CLOCK", "auto or monotonic", "auto",
                  [](std::string_view text, Settings& settings) {
                    return choose(text, {"monotonic", "auto"}, settings.config.allow_cycle_counter);
                  }},
};

std::string complain_of_name(std::string_view name) {
  std::string text =
      std::string(kPrefix).append(name).append(" is no setting, and is ignored. The settings are ");
  for (const SettingParser& setting : kSettings) {
    text.append(kPrefix).append(setting.name).append(&setting == &kSettings.back() ? "." : ", ");
  }
  return text;
}

void apply(std::string_view name, std::string_view value, Settings& settings) {
  const auto* setting = std::ranges::find(kSettings, name, &SettingParser::name);
  if (setting == kSettings.end()) {
    settings.complaints.push_back(complain_of_name(name));
  } else if (!value.empty() && !setting->set(value, settings)) {
    std::string text = std::string(kPrefix).append(name).append("=").append(value);
    text.append(" is not valid: use ").append(setting->valid);
    settings.complaints.push_back(text.append(". Using ").append(setting->fallback).append("."));
  }
}

}  // namespace

Settings read_settings() {
  Settings settings;
  const std::string job(variable("SLURM_JOB_ID"));
  settings.config.folder = job.empty() ? "nccltap-out" : "nccltap-out-" + job;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t equals = text.find('=');
    if (text.starts_with(kPrefix) && equals != std::string_view::npos) {
      apply(text.substr(kPrefix.size(), equals - kPrefix.size()), text.substr(equals + 1),
            settings);
    }
  }
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(settings.config.folder, error);
  if (!error) {
    settings.config.folder = absolute;
  }
  return settings;
}

}  // namespace nccltap::shim
