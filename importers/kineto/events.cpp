#include "importers/kineto/events.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "importers/bytes/json_stream.h"
#include "importers/bytes/text.h"
#include "importers/limits.h"
#include "importers/siblings.h"
#include "model/numbers.h"

namespace nccltap::importers {
namespace {

// Any JSON value but a container.
struct Scalar {
  std::optional<std::int64_t> integer;
  std::optional<double> real;
  // A string, or how a real was spelled.
  std::string_view text;

  // Early traces spell ids like "7" and "stream 7", and other tools rewrite them as 7.0.
  [[nodiscard]] std::optional<std::int64_t> id() const {
    std::string_view digits = text.substr(text.rfind(' ') + 1);
    digits.remove_suffix(digits.ends_with(".0") ? 2 : 0);
    return integer ? integer : parse_integer<std::int64_t>(digits);
  }

  [[nodiscard]] std::optional<std::int64_t> up_to(std::int64_t most) const {
    const std::optional<std::int64_t> number = id();
    return number && *number >= 0 && *number <= most ? number : std::nullopt;
  }

  [[nodiscard]] std::optional<int> rank() const { return up_to(limit::kRanks); }

  // From microseconds, by the digits: a double would lose the last of them.
  [[nodiscard]] std::optional<std::int64_t> nanoseconds(std::int64_t most) const {
    const std::int64_t most_us = (most / kMicrosecond) - 1;
    if (integer) {
      return up_to(most_us) ? std::optional(*integer * kMicrosecond) : std::nullopt;
    }
    std::string_view decimals = text;
    const auto whole = parse_integer<std::int64_t>(take_until(decimals, '.'));
    if (!whole || text.starts_with('-') || *whole > most_us ||
        !std::ranges::all_of(decimals, is_digit)) {
      const bool is_in_range = real && *real >= 0 && *real <= static_cast<double>(most_us);
      return is_in_range ? std::optional<std::int64_t>(std::llround(*real * kMicrosecond))
                         : std::nullopt;
    }
    const std::string thousandths = (std::string(decimals.substr(0, 3)) + "000").substr(0, 3);
    return (*whole * kMicrosecond) + parse_integer<int>(thousandths).value_or(0);
  }
};

// Where in the document the parser is.
enum class Section : std::uint8_t {
  outside,
  root,
  events,
  event,
  arguments,
  shapes,
  types,
  devices,
  device,
  distributed,
  groups,
  group,
  group_ranks,
  elsewhere,
};

struct Passage {
  Section from;
  // Empty for the elements of an array.
  std::string_view key;
  Section to;
};

constexpr auto kPassages = std::to_array<Passage>({
    {Section::events, "", Section::event},
    {Section::event, "args", Section::arguments},
    {Section::arguments, "Input Dims", Section::shapes},
    {Section::arguments, "Input type", Section::types},
    {Section::shapes, "", Section::shapes},
    {Section::outside, "", Section::root},
    {Section::root, "traceEvents", Section::events},
    {Section::root, "deviceProperties", Section::devices},
    {Section::devices, "", Section::device},
    {Section::root, "distributedInfo", Section::distributed},
    {Section::distributed, "pg_config", Section::groups},
    {Section::groups, "", Section::group},
    {Section::group, "ranks", Section::group_ranks},
});

class EventCollector final : public JsonHandler {
 public:
  explicit EventCollector(const EventVisitor& visit) : visit_(visit) {}

  void open(Container container) override {
    const auto* const passage = std::ranges::find_if(kPassages, [&](const Passage& known) {
      return known.from == path_.back() && known.key == key_;
    });
    const Section place = passage != kPassages.end() ? passage->to : Section::elsewhere;
    // Chrome's format also allows the bare list of events.
    path_.push_back(place == Section::root && container == Container::array ? Section::events
                                                                            : place);
    key_.clear();
    enter(path_.back());
  }

  void close() override {
    const Section left = path_.back();
    path_.pop_back();
    key_.clear();
    if (left == Section::event && event_.start_ns && event_.duration_ns) {
      finish_event();
    } else if (left == Section::shapes) {
      is_in_first_shape_ = false;
    }
  }

  void key(std::string_view name) override { key_ = name; }
  void null() override {}
  void integer(std::int64_t value) override { take({.integer = value}); }
  void real(double value, std::string_view spelling) override {
    take({.real = value, .text = spelling});
  }
  void text(std::string_view value) override { take({.text = value}); }

  TraceHeader header;

 private:
  void enter(Section place) {
    if (place == Section::event) {
      event_ = {};
      first_input_ = {};
      shapes_opened_ = 0;
      types_seen_ = 0;
    } else if (place == Section::shapes) {
      // The list of all inputs comes first, then the first input.
      is_in_first_shape_ = ++shapes_opened_ == 2;
    } else if (place == Section::events) {
      header.has_events = true;
    } else if (place == Section::device && header.gpu_names.size() < limit::kRanks) {
      header.gpu_names.emplace_back();
    } else if (place == Section::group && header.groups.size() < limit::kRanks) {
      header.groups.emplace_back();
    }
  }

  void finish_event() {
    // With record_shapes, the annotation of a collective gives the size that its notes may lack.
    if (event_.notes.name.empty() && types_seen_ == 1) {
      event_.notes.sizes = first_input_;
    }
    visit_(event_);
  }

  void take(const Scalar& value) {
    switch (path_.back()) {
      case Section::event:
        take_event_field(value);
        break;
      case Section::arguments:
        take_argument(value);
        break;
      case Section::shapes:
        take_extent(value);
        break;
      case Section::types:
        first_input_.dtype = ++types_seen_ == 1 ? parse_torch_dtype(value.text) : std::nullopt;
        break;
      case Section::elsewhere:
        break;
      default:
        take_header_field(path_.back(), value);
    }
  }

  void take_event_field(const Scalar& value) {
    const std::string_view key = key_;
    if (key == "cat") {
      event_.category = value.text;
    } else if (key == "name") {
      event_.name = value.text;
    } else if (key == "pid") {
      event_.pid = value.id();
      take_label(value.real ? "" : value.text);
    } else if (key == "tid") {
      event_.thread = value.id();
    } else if (key == "ts") {
      event_.start_ns = value.nanoseconds(limit::kTimestampNs / 2);
      event_.has_nanoseconds = contains(value.text, ".") && !value.text.ends_with(".0");
    } else if (key == "dur") {
      event_.duration_ns = value.nanoseconds(limit::kDurationNs);
    }
  }

  void take_label(std::string_view pid) {
    event_.pid_label = trimmed(pid.substr(0, pid.find_last_not_of("0123456789") + 1));
    if (!event_.rank && !event_.pid_label.empty()) {
      event_.rank = rank_named_in(pid);
    }
  }

  void take_argument(const Scalar& value) {
    const std::string_view key = key_;
    if (key == "device") {
      event_.device = value.rank();
    } else if (key == "stream") {
      event_.stream = value.id();
    } else if (key == "correlation") {
      event_.correlation = value.id();
    } else if (key == "rank") {
      event_.rank = value.rank();
    } else {
      take_note(key, value, event_.notes);
    }
  }

  static void take_note(std::string_view key, const Scalar& value, CollectiveNotes& notes) {
    if (key == "Collective name") {
      notes.name = value.text;
    } else if (key == "dtype") {
      notes.sizes.dtype = parse_torch_dtype(value.text);
    } else if (key == "In msg nelems") {
      notes.sizes.in = value.up_to(limit::kCounter);
    } else if (key == "Out msg nelems") {
      notes.sizes.out = value.up_to(limit::kCounter);
    } else if (key == "Process Group Name") {
      notes.group_name = value.integer ? std::to_string(*value.integer) : std::string(value.text);
    } else if (key == "Process Group Description") {
      notes.group_description = value.text;
    } else if (key == "Process Group Ranks") {
      notes.group_ranks = value.text;
    } else if (key == "Group size") {
      notes.group_size = value.rank();
    } else if (key == "Global rank start") {
      notes.first_rank = value.rank();
    } else if (key == "Global rank stride") {
      notes.rank_stride = value.rank();
    } else if (key == "Src Rank" || key == "Dst Rank") {
      notes.peer = value.rank();
    } else if (key == "Rank") {
      notes.group_rank = value.rank();
    } else if (key == "Seq") {
      notes.seq = value.up_to(limit::kCounter);
    }
  }

  void take_extent(const Scalar& value) {
    if (!is_in_first_shape_) {
      return;
    }
    const std::optional<std::int64_t> extent = value.up_to(limit::kCounter);
    std::int64_t elements = 0;
    is_in_first_shape_ =
        extent && !__builtin_mul_overflow(first_input_.in.value_or(1), *extent, &elements);
    first_input_.in = is_in_first_shape_ ? std::optional(elements) : std::nullopt;
  }

  void take_header_field(Section place, const Scalar& value) {
    const auto is = [&](Section wanted, std::string_view key) {
      return place == wanted && key_ == key;
    };
    if (is(Section::root, "baseTimeNanoseconds")) {
      header.base_ns = value.up_to(limit::kTimestampNs / 2).value_or(0);
    } else if (is(Section::root, "host_name")) {
      header.host = value.text;
    } else if (is(Section::device, "name")) {
      header.gpu_names.back() = value.text;
      header.is_of_amd = header.is_of_amd || value.text.starts_with("AMD ");
    } else if (is(Section::root, "hip_runtime_version")) {
      header.is_of_amd = true;
    } else if (is(Section::distributed, "rank")) {
      header.rank = value.rank();
    } else if (is(Section::distributed, "world_size")) {
      header.world_size = value.rank();
    } else if (is(Section::distributed, "nccl_version")) {
      header.nccl_version = value.text;
    } else if (is(Section::group, "pg_name")) {
      header.groups.back().name = value.text;
    } else if (is(Section::group, "pg_desc")) {
      header.groups.back().description = value.text;
    } else if (const auto rank = value.rank(); place == Section::group_ranks && rank) {
      header.groups.back().ranks.push_back(*rank);
    }
  }

  const EventVisitor& visit_;
  std::vector<Section> path_{Section::outside};
  std::string key_;
  TraceEvent event_;
  TensorSizes first_input_;
  std::int64_t shapes_opened_ = 0;
  std::int64_t types_seen_ = 0;
  bool is_in_first_shape_ = false;
};

}  // namespace

TraceHeader read_trace_events(const std::filesystem::path& file, const EventVisitor& visit) {
  EventCollector collector(visit);
  parse_json(*open_content(file).bytes, file, collector);
  if (!collector.header.has_events) {
    refuse(file, "is no profiler trace: it has no traceEvents");
  }
  return std::move(collector.header);
}

}  // namespace nccltap::importers
