#include "collectors/health/port_sensor.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <set>
#include <utility>

#include "model/descriptor.h"
#include "model/numbers.h"

namespace nccltap {
namespace {

namespace fs = std::filesystem;

constexpr const char* kAdapters = "/sys/class/infiniband";
// The file says "4: ACTIVE". The states below it carry no traffic.
constexpr std::uint64_t kActive = 4;

constexpr std::array kCounterFiles{
    std::pair{Sign::port_down, "counters/link_downed"},
    std::pair{Sign::port_timeouts, "hw_counters/local_ack_timeout_err"},
    std::pair{Sign::port_retransmissions, "hw_counters/packet_seq_err"},
    std::pair{Sign::port_retransmissions, "hw_counters/out_of_sequence"},
    std::pair{Sign::port_retransmissions, "hw_counters/rnr_nak_retry_err"},
    std::pair{Sign::port_retransmissions, "hw_counters/roce_adp_retrans"}};

// That which the file begins with. A virtual function's may say "N/A" instead. Sets errno.
std::optional<std::uint64_t> read_number(const fs::path& file) {
  errno = 0;
  const Descriptor opened = open_file(file, O_RDONLY);
  std::array<char, 32> text{};
  const ssize_t length = opened.get() < 0 ? 0 : ::read(opened.get(), text.data(), text.size());
  std::uint64_t number = 0;
  const auto parsed =
      std::from_chars(text.data(), text.data() + std::max<ssize_t>(length, 0), number);
  return parsed.ec == std::errc() ? std::optional(number) : std::nullopt;
}

std::set<fs::path> entries_of(const fs::path& folder) {
  std::set<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    entries.insert(entry->path());
  }
  return entries;
}

bool take_prefix(std::string_view& text, char prefix) {
  const bool has_it = text.starts_with(prefix);
  text.remove_prefix(has_it ? 1 : 0);
  return has_it;
}

}  // namespace

PortSensor::PortSensor(std::string name, const fs::path& folder)
    : name_(std::move(name)), state_file_(folder / "state") {
  // Each read that an adapter refuses puts a line in the kernel's log, so those are tried once.
  for (const auto& [sign, file] : kCounterFiles) {
    if (const std::optional<std::uint64_t> number = read_number(folder / file)) {
      counters_.push_back({.sign = sign, .file = folder / file});
      counters_.back().rise.see(*number);
    }
  }
}

Fact PortSensor::description() const {
  std::set<Sign> signs{Sign::port_down};
  for (const Counter& counter : counters_) {
    signs.insert(counter.sign);
  }
  return {.name = std::string(fact::kPortHealth), .value = name_ + ' ' + names_of(signs)};
}

std::int64_t PortSensor::total_of(Sign sign) {
  std::int64_t total = 0;
  for (Counter& counter : counters_) {
    if (counter.sign == sign) {
      if (const std::optional<std::uint64_t> number = read_number(counter.file)) {
        counter.rise.see(*number);
      }
      total += counter.rise.total();
    }
  }
  return total;
}

// The counter shows a drop between two readings, but RoCE ports may lack it, and it stops at 255.
void PortSensor::read_state(std::int64_t time_ns, HealthLog& log) {
  const std::int64_t counted = total_of(Sign::port_down);
  const std::optional<std::uint64_t> state = read_number(state_file_);
  // An adapter that fails is removed. A lack of descriptors says nothing of it.
  const bool is_down = state ? *state < kActive : is_down_ || errno == ENOENT;
  times_down_ = std::max(times_down_ + (is_down && !is_down_ ? 1 : 0), counted);
  is_down_ = is_down;
  log.offer({time_ns, Sign::port_down, times_down_, name_});
  if (!is_down) {
    log.offer({time_ns, Sign::port_up, times_down_, name_});
  }
}

void PortSensor::read_counters(std::int64_t time_ns, HealthLog& log) {
  for (const Sign sign : {Sign::port_timeouts, Sign::port_retransmissions}) {
    log.offer({time_ns, sign, total_of(sign), name_});
  }
}

bool is_chosen_port(std::string_view choice, std::string_view adapter, int port) {
  const bool excludes = take_prefix(choice, '^');
  const bool is_exact = take_prefix(choice, '=');
  bool is_listed = choice.empty();
  while (!choice.empty()) {
    std::string_view item = choice.substr(0, choice.find(','));
    choice.remove_prefix(std::min(item.size() + 1, choice.size()));
    const std::string_view name = item.substr(0, item.find(':'));
    item.remove_prefix(std::min(name.size() + 1, item.size()));
    const bool names_adapter = is_exact ? adapter == name : adapter.starts_with(name);
    is_listed |= !name.empty() && names_adapter &&
                 parse_integer<int>(item.substr(0, item.find(':'))).value_or(port) == port;
  }
  return is_listed != excludes;
}

std::vector<std::unique_ptr<Sensor>> find_ports(std::string_view choice) {
  std::vector<std::unique_ptr<Sensor>> ports;
  for (const fs::path& adapter : entries_of(kAdapters)) {
    for (const fs::path& port : entries_of(adapter / "ports")) {
      const std::string name = adapter.filename();
      const int number = parse_integer<int>(port.filename().native()).value_or(1);
      if (is_chosen_port(choice, name, number) && read_number(port / "state") >= kActive) {
        ports.push_back(std::make_unique<PortSensor>(
            number == 1 ? name : name + ':' + std::to_string(number), port));
      }
    }
  }
  return ports;
}

}  // namespace nccltap
