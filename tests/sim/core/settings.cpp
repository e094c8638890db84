#include "core/settings.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <variant>

#include "core/immortal.h"

namespace gpusim {
namespace {

struct BadValue {};

// Not strtod, which follows the job's locale.
double to_number(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end())
    throw BadValue{};
  return value;
}

std::int64_t to_count(std::string_view text, double scale = 1) {
  const double value = to_number(text);
  if (value < 0)
    throw BadValue{};
  return std::llround(value * scale);
}

void parse(std::string_view text, double& value) {
  value = to_number(text);
}

void parse(std::string_view text, int& value) {
  value = static_cast<int>(to_count(text));
}

void parse(std::string_view text, std::size_t& value) {
  value = to_count(text);
}

void parse(std::string_view text, bool& value) {
  value = to_count(text) != 0;
}

void parse(std::string_view text, std::string& value) {
  value = text;
}

void parse(std::string_view microseconds, Time& value) {
  value = microseconds == "forever" ? kNever : to_count(microseconds, kMicrosecond);
}

void parse(std::string_view text, Vendor& vendor) {
  if (text != "nvidia" && text != "amd")
    throw BadValue{};
  vendor = text == "amd" ? Vendor::amd : Vendor::nvidia;
}

void parse(std::string_view text, DriverKind& value) {
  constexpr std::array<std::string_view, 4> kNames{"present", "old", "broken", "missing"};
  const auto* found = std::ranges::find(kNames, text);
  if (found == kNames.end())
    throw BadValue{};
  value = static_cast<DriverKind>(found - kNames.begin());
}

void parse_key(std::string_view key, std::string_view text, Fault& fault) {
  if (key == "rank") {
    for (const std::string_view rank : split(text, '+'))
      parse(rank, fault.ranks.emplace_back());
  } else if (key == "from") {
    fault.from = to_count(text);
  } else if (key == "every") {
    fault.every = std::max<std::int64_t>(1, to_count(text));
  } else if (key == "count") {
    fault.count = to_count(text);
  } else if (key == "us") {
    parse(text, fault.length);
  } else if (key == "object") {
    fault.object = text;
  } else if (key == "factor") {
    parse(text, fault.factor);
  } else if (key == "code") {
    parse(text, fault.code.emplace());
  } else {
    throw BadValue{};
  }
}

void parse(std::string_view text, Fault& fault) {
  fault = Fault{};
  fault.enabled = !text.empty() && text != "off";
  if (!fault.enabled || text == "on")
    return;
  for (const std::string_view pair : split(text, ',')) {
    const std::vector<std::string_view> parts = split(pair, '=');
    if (parts.size() != 2)
      throw BadValue{};
    parse_key(parts[0], parts[1], fault);
  }
}

struct Option {
  std::string_view name;
  std::variant<int Settings::*, bool Settings::*, double Settings::*, Time Settings::*,
               std::size_t Settings::*, std::string Settings::*, DriverKind Settings::*,
               Vendor Settings::*, Fault Settings::*>
      member;
};

constexpr auto kOptions = std::to_array<Option>({
    {"VENDOR", &Settings::vendor},
    {"HIP_VERSION", &Settings::hip_version},
    {"GPUS", &Settings::gpus},
    {"LOG", &Settings::log_folder},
    {"DIR", &Settings::meeting_folder},
    {"NCCL_VERSION", &Settings::nccl_version},
    {"PHANTOM_PEERS", &Settings::phantom_peers},
    {"LATENCY_US", &Settings::latency},
    {"BANDWIDTH_GBS", &Settings::bandwidth_gbs},
    {"KERNEL_US", &Settings::kernel_length},
    {"CONNECT_US", &Settings::connect_length},
    {"ASYNC_LAUNCH_US", &Settings::async_launch_delay},
    {"STAGGER_US", &Settings::stagger},
    {"STAGGER_MIN_BYTES", &Settings::stagger_min_bytes},
    {"HW_QUEUES", &Settings::hardware_queues},
    {"QUEUE_DEPTH", &Settings::queue_depth},
    {"DATA_LIMIT", &Settings::data_limit},
    {"CHANNELS", &Settings::channels},
    {"DRIFT_PPM", &Settings::drift_ppm},
    {"RECORD_US", &Settings::record_cost},
    {"TIMED_RECORD_US", &Settings::timed_record_cost},
    {"ELAPSED_FACTOR", &Settings::elapsed_factor},
    {"REUSE_HANDLES", &Settings::reuse_handles},
    {"DRIVER", &Settings::driver},
    {"EARLY_SHUTDOWN", &Settings::early_shutdown},
    {"NVML", &Settings::nvml},
    {"LATE_CPU", &Settings::late_cpu},
    {"LATE_GPU", &Settings::late_gpu},
    {"STALL", &Settings::stall},
    {"HANG", &Settings::hang},
    {"SLOW_GROUP", &Settings::slow_group},
    {"NCCL_ERROR", &Settings::nccl_error},
    {"RING_OVERRUN", &Settings::ring_overrun},
    {"SKIP_TIME", &Settings::skip_time},
    {"STICKY_ERROR", &Settings::sticky_error},
    {"BLOCK_QUERY", &Settings::block_query},
    {"BLOCK_ELAPSED", &Settings::block_elapsed},
    {"FAIL_EVENT_CREATE", &Settings::fail_event_create},
    {"XID", &Settings::xid},
    {"GPU_LOST", &Settings::gpu_lost},
    {"THROTTLE", &Settings::throttle},
    {"NVML_FIELD", &Settings::nvml_field},
    {"BLOCK_NVML", &Settings::block_nvml},
});

void assign(Settings& target, std::string_view name, std::string_view value) {
  const auto* option = std::ranges::find(kOptions, name, &Option::name);
  if (option == kOptions.end())
    refuse("there is no setting GPUSIM_" + std::string(name));
  try {
    std::visit([&](auto member) { parse(value, target.*member); }, option->member);
  } catch (const BadValue&) {
    refuse("GPUSIM_" + std::string(name) + " cannot be '" + std::string(value) + "'");
  }
  if (const auto* fault = std::get_if<Fault Settings::*>(&option->member))
    (target.**fault).name = name;
}

struct Current {
  Settings values;

  Current() {
    const char* temporary = std::getenv("TMPDIR");
    values.meeting_folder = temporary ? temporary : "/tmp";
    if (const char* vendor = std::getenv("GPUSIM_VENDOR"))
      assign(values, "VENDOR", vendor);
    const bool is_hip = values.vendor == Vendor::amd;
    if (const char* queues =
            std::getenv(is_hip ? "GPU_MAX_HW_QUEUES" : "CUDA_DEVICE_MAX_CONNECTIONS"))
      values.hardware_queues = std::strtoul(queues, nullptr, 10);
    for (char** variable = environ; *variable; ++variable)
      read_variable(*variable);
  }

  void read_variable(std::string_view variable) {
    constexpr std::string_view kPrefix = "GPUSIM_";
    if (!variable.starts_with(kPrefix))
      return;
    variable.remove_prefix(kPrefix.size());
    const std::size_t equals = variable.find('=');
    const std::string_view name = variable.substr(0, equals);
    const bool belongs_to_loader = name == "HOSTS" || name == "SKEW_US";
    if (!belongs_to_loader)
      assign(values, name, variable.substr(equals + 1));
  }
};

}  // namespace

bool Fault::covers(int rank) const {
  return enabled && (ranks.empty() || std::ranges::find(ranks, rank) != ranks.end());
}

bool Fault::strikes(int rank, std::int64_t launch) const {
  return covers(rank) && launch >= from && (launch - from) % every == 0 &&
         (launch - from) / every < count;
}

const Settings& settings() {
  return immortal<Current>().values;
}

void change_setting(std::string_view name, std::string_view value) {
  assign(immortal<Current>().values, name, value);
}

void refuse(const std::string& reason) {
  std::fprintf(stderr, "gpusim: %s\n", reason.c_str());
  _exit(2);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t from = 0; from <= text.size();) {
    const std::size_t to = std::min(text.find(separator, from), text.size());
    parts.push_back(text.substr(from, to - from));
    from = to + 1;
  }
  return parts;
}

}  // namespace gpusim
