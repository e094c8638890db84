#include "importers/flight_recorder/dump.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <utility>

#include "importers/bytes/pickle.h"
#include "importers/bytes/text.h"
#include "importers/flight_recorder/groups.h"
#include "importers/flight_recorder/splits.h"
#include "importers/flight_recorder/stacks.h"
#include "importers/limits.h"
#include "model/bandwidth.h"
#include "model/numbers.h"

namespace nccltap::importers {
namespace {

using Value = PlainData::Value;

// PyTorch's default for NCCL, for dumps too old to state it.
constexpr std::int64_t kDefaultTimeoutMs = 600'000;

constexpr const char* kRecorderWasOff =
    "is an empty Flight Recorder dump. Run the job with TORCH_FR_BUFFER_SIZE=2000 "
    "(TORCH_NCCL_TRACE_BUFFER_SIZE in older versions of PyTorch). From PyTorch 2.15, dump by hand "
    "with _dump_fr_trace(backend=\"nccl2\"), not _dump_nccl_trace()";

class DumpReader {
 public:
  explicit DumpReader(const PlainData& data) : data_(data), stacks_(data) {
    dump_.file = data.file();
  }

  FlightDump read() && {
    const Value root = data_.root;
    const Value config = data_.find(root, "pg_config");
    // PyTorch 2.2 dumps the bare list.
    const bool is_bare = std::holds_alternative<PlainData::List>(root);
    const auto entries = data_.items(is_bare ? root : data_.find(root, "entries"));
    read_groups(config);
    if (entries.empty() && dump_.groups.empty()) {
      refuse(dump_.file, has_version(root)
                             ? kRecorderWasOff
                             : "is no Flight Recorder dump: it has neither entries nor pg_config");
    }
    read_entries(entries);
    place_progress(read_progress(data_.find(root, "pg_status")), dump_);
    find_own_rank(own_positions_, dump_);
    dump_.nccl_version = data_.text(find_either(root, "comm_lib_version", "nccl_version"));
    dump_.stacks = std::move(stacks_).finish();
    return std::move(dump_);
  }

 private:
  [[nodiscard]] bool has_version(Value root) const {
    return !data_.text(data_.find(root, "version")).empty();
  }

  [[nodiscard]] Value find_either(Value dictionary, std::string_view key,
                                  std::string_view older_key) const {
    const Value value = data_.find(dictionary, key);
    return std::holds_alternative<std::monostate>(value) ? data_.find(dictionary, older_key)
                                                         : value;
  }

  [[nodiscard]] std::optional<std::int64_t> bounded(Value value, std::int64_t most) const {
    const std::optional<std::int64_t> number = data_.integer(value);
    return number && *number >= 0 && *number <= most ? number : std::nullopt;
  }

  // JSON has 0 where a pickle has None.
  [[nodiscard]] std::int64_t time_of(Value entry, std::string_view key) const {
    return bounded(data_.find(entry, key), limit::kTimestampNs).value_or(0);
  }

  [[nodiscard]] std::vector<int> read_ranks(Value ranks) const {
    std::vector<int> list = parse_rank_list(data_.text(ranks));
    for (const Value item : data_.items(ranks)) {
      const std::optional<std::int64_t> rank = bounded(item, limit::kRanks - 1);
      if (!rank) {
        return {};
      }
      list.push_back(static_cast<int>(*rank));
    }
    return list;
  }

  void read_groups(Value config) {
    const auto content = data_.keys_and_values(config);
    for (std::size_t index = 0; index < content.size(); index += 2) {
      const Value details = content[index + 1];
      // Groups of other backends register under an empty name, each in place of the last.
      if (const std::string_view name = data_.text(content[index]); !name.empty()) {
        TorchGroup& group = dump_.groups[group_named(name)].group;
        group.description = data_.text(data_.find(details, "desc"));
        group.ranks = read_ranks(data_.find(details, "ranks"));
      }
    }
  }

  std::uint32_t group_named(std::string_view name) {
    const auto [found, is_new] = group_numbers_.try_emplace(std::string(name), dump_.groups.size());
    if (is_new) {
      dump_.groups.push_back({.group = {.name = found->first}});
    }
    return found->second;
  }

  [[nodiscard]] std::map<std::int64_t, GroupProgress> read_progress(Value status) const {
    std::map<std::int64_t, GroupProgress> progress;
    const auto content = data_.keys_and_values(status);
    for (std::size_t index = 0; index < content.size(); index += 2) {
      const auto counter = [&](std::string_view key) {
        return bounded(data_.find(content[index + 1], key), limit::kCounter).value_or(-1);
      };
      if (const std::optional<std::int64_t> local_id = data_.integer(content[index])) {
        progress[*local_id] = {counter("last_enqueued_collective"),
                               counter("last_completed_collective")};
      }
    }
    return progress;
  }

  void read_entries(std::span<const Value> entries) {
    dump_.is_complete = !entries.empty();
    std::string_view other_backend;
    for (std::size_t index = 0; index < entries.size(); ++index) {
      const Value entry = entries[index];
      const auto position = static_cast<std::int64_t>(index);
      const std::optional<std::int64_t> record_id =
          bounded(data_.find(entry, "record_id"), limit::kCounter);
      dump_.is_complete = dump_.is_complete && record_id == position;

      std::string_view name = data_.text(data_.find(entry, "profiling_name"));
      const std::string_view backend = contains(name, ":") ? take_until(name, ':') : "nccl";
      if (contains(backend, "nccl") || backend == "rccl") {
        dump_.is_from_hooks = backend == "nccl2" || backend == "nccl-lazy";
        dump_.entries.push_back(read_entry(entry, name, backend, index));
        dump_.entries.back().record_id = record_id.value_or(position);
      } else {
        other_backend = backend;
      }
    }
    if (dump_.entries.empty() && !other_backend.empty()) {
      refuse(dump_.file,
             "records calls of the backend " + excerpt(other_backend) + ", not of NCCL");
    }
  }

  DumpEntry read_entry(Value source, std::string_view name, std::string_view backend,
                       std::size_t index) {
    const auto collectives =
        bounded(find_either(source, "collective_seq_id", "seq_id"), limit::kCounter);
    if (!collectives) {
      refuse(dump_.file, "entry " + std::to_string(index) + " has no collective_seq_id");
    }
    DumpEntry entry{.group = read_group(source), .collectives = *collectives};
    entry.transfers = bounded(data_.find(source, "p2p_seq_id"), limit::kCounter).value_or(0);
    entry.op = parse_torch_op(name).value_or(Op::other);
    entry.ends_batch =
        name == "coalesced" || name == "ALLGATHER_coalesced" || name == "REDUCE_SCATTER_coalesced";
    const bool is_transfer =
        kind_of(entry.op) == Kind::p2p || data_.integer(data_.find(source, "is_p2p")) == 1;
    entry.kind = is_transfer ? Kind::p2p : Kind::coll;
    if (const std::optional<TransferEnds> ends = parse_transfer_ends(name)) {
      entry.peer = ends->peer;
      own_positions_[entry.group] = ends->own;
    }
    entry.is_barrier = is_torch_barrier(name);
    entry.status_number =
        dump_.is_from_hooks
            ? bounded(data_.find(source, "op_id"), limit::kCounter).value_or(*collectives - 1)
            : *collectives;
    read_sizes(source, entry);
    entry.stack = stacks_.add(data_.find(source, "frames"));
    entry.is_unbatched = is_transfer && entry.stack && !stacks_.is_of_batch(*entry.stack);
    read_state(source, entry);
    read_times(source, entry);
    // Other backends may retire an entry when they issue it, and never learn of its end.
    if (backend != "nccl" && entry.is_retired && entry.status == Status::queued) {
      entry.status = Status::issued;
    }
    return entry;
  }

  std::uint32_t read_group(Value source) {
    const auto name_and_description = data_.items(data_.find(source, "process_group"));
    const std::optional<std::int64_t> local_id = data_.integer(data_.find(source, "pg_id"));
    const bool is_named = !name_and_description.empty();
    const std::uint32_t number = is_named ? group_named(data_.text(name_and_description.front()))
                                          : group_named(std::to_string(local_id.value_or(0)));
    DumpGroup& group = dump_.groups[number];
    group.local_id = local_id;
    group.is_shared = is_named || local_id == 0;
    if (name_and_description.size() > 1 && group.group.description.empty()) {
      group.group.description = data_.text(name_and_description[1]);
    }
    return number;
  }

  void read_sizes(Value source, DumpEntry& entry) const {
    const Value inputs = data_.find(source, "input_sizes");
    const Value outputs = data_.find(source, "output_sizes");
    const std::optional<DataType> output_type = common_dtype(data_.find(source, "output_dtypes"));
    TensorSizes& sizes = entry.sizes;
    sizes = {count_elements(data_.items(inputs)), count_elements(data_.items(outputs)),
             common_dtype(data_.find(source, "input_dtypes"))};
    if (entry.op == Op::recv && !sizes.in) {
      sizes = {sizes.out, sizes.out, output_type};
    } else if (entry.is_barrier && !sizes.in) {
      sizes.in = 1;
    } else if (entry.op == Op::all_to_all && sizes.in && sizes.out &&
               sizes.dtype == (output_type ? output_type : sizes.dtype)) {
      entry.splits = digest_splits(elements_of_each(inputs), elements_of_each(outputs));
    }
  }

  void read_state(Value source, DumpEntry& entry) const {
    const std::string_view state = data_.text(data_.find(source, "state"));
    if (state == "completed") {
      entry.status = Status::ok;
    } else if (state == "started") {
      entry.status = Status::running;
    } else if (state != "scheduled") {
      entry.status = Status::issued;
    }
    entry.is_retired = data_.integer(data_.find(source, "retired")) == 1;
  }

  void read_times(Value source, DumpEntry& entry) {
    constexpr std::int64_t kLongestMs = limit::kDurationNs / kMillisecond;
    entry.created_ns = time_of(source, "time_created_ns");
    if (entry.created_ns == 0) {
      const auto created_us =
          bounded(data_.find(source, "time_created_us"), limit::kTimestampNs / kMicrosecond);
      entry.created_ns = created_us.value_or(0) * kMicrosecond;
    }
    const auto timeout_ms = bounded(data_.find(source, "timeout_ms"), kLongestMs);
    entry.timeout_ns = timeout_ms.value_or(kDefaultTimeoutMs) * kMillisecond;
    const std::optional<double> duration_ms = data_.real(data_.find(source, "duration_ms"));
    if (duration_ms && *duration_ms >= 0 && *duration_ms <= kLongestMs) {
      entry.duration_ns = std::llround(*duration_ms * kMillisecond);
    }
    const std::int64_t started_ns = time_of(source, "time_discovered_started_ns");
    entry.completed_ns = time_of(source, "time_discovered_completed_ns");
    // Where no start is watched, the end may be given as the start too.
    entry.start_was_watched =
        (started_ns != 0 && started_ns != entry.completed_ns) || entry.status == Status::running;
    dump_.caught_an_end |=
        entry.completed_ns != 0 && data_.integer(data_.find(source, "retired")) == 0;
    if (const std::int64_t latest = std::max({entry.created_ns, started_ns, entry.completed_ns});
        latest != 0) {
      dump_.latest_ns = std::max(dump_.latest_ns.value_or(0), latest);
    }
  }

  [[nodiscard]] std::vector<std::int64_t> elements_of_each(Value shapes) const {
    std::vector<std::int64_t> elements;
    for (const Value& shape : data_.items(shapes)) {
      elements.push_back(count_elements({&shape, 1}).value_or(0));
    }
    return elements;
  }

  [[nodiscard]] std::optional<std::int64_t> count_elements(std::span<const Value> shapes) const {
    std::optional<std::int64_t> total;
    for (const Value shape : shapes) {
      std::int64_t elements = 1;
      for (const Value extent : data_.items(shape)) {
        const std::optional<std::int64_t> length = bounded(extent, limit::kCounter);
        if (!length || __builtin_mul_overflow(elements, *length, &elements)) {
          return std::nullopt;
        }
      }
      if (__builtin_add_overflow(elements, total.value_or(0), &elements)) {
        return std::nullopt;
      }
      total = elements;
    }
    return total;
  }

  [[nodiscard]] std::optional<DataType> common_dtype(Value list) const {
    const auto names = data_.items(list);
    const auto is_like_first = [&](Value name) {
      return data_.text(name) == data_.text(names.front());
    };
    if (names.empty() || !std::ranges::all_of(names, is_like_first)) {
      return std::nullopt;
    }
    return parse_torch_dtype(data_.text(names.front()));
  }

  const PlainData& data_;
  StackReader stacks_;
  FlightDump dump_;
  std::map<std::string, std::uint32_t> group_numbers_;
  std::map<std::uint32_t, int> own_positions_;
};

PlainData read_data(const std::filesystem::path& file) {
  const Content content = open_content(file);
  std::error_code unknown;
  const bool is_known_too_large = std::filesystem::file_size(file, unknown) > limit::kDumpBytes;
  const std::string bytes =
      is_known_too_large ? "" : read_up_to(*content.bytes, limit::kDumpBytes + 1);
  if (is_known_too_large || bytes.size() > limit::kDumpBytes) {
    refuse(file, "a dump may have at most " + std::to_string(limit::kDumpBytes / limit::kMebibyte) +
                     " MiB");
  }
  return is_pickle(bytes) ? read_pickle(bytes, file)
                          : read_json_data(*open_content(file).bytes, file);
}

}  // namespace

void DumpEntry::describe(const Process& process, Row& row) const {
  row.comm = &process.communicators[group];
  row.kind = kind;
  row.op = op;
  if (op == Op::other) {
    row.other_op = ends_batch ? kCoalesced : "Collective";
  }
  row.status = status;
  const bool may_have_started =
      status == Status::aborted || (status == Status::queued && !start_was_watched);
  row.flags = (may_have_started ? flag::kUnsampled : 0) | (is_barrier ? flag::kBarrier : 0);
  row.seq = seq;
  row.peer = peer;
  if (is_inferred) {
    row.info = "no longer in the dump; known from pg_status";
    return;
  }
  set_sizes(sizes, row);
  row.stack = stack;
  row.launch = launch;
  row.launch_ops = batch_size.value_or(1);
  row.host_start_ns = created_ns != 0 ? std::optional(created_ns) : std::nullopt;
  // Its start is known only to the watchdog's period, which could tell no rank from another.
  if (duration_ns) {
    row.timing = Timing::events;
    row.gpu_dur_ns = duration_ns;
    row.gpu_share_ns = share_ns;
    if (!batch_size) {
      apportion_launch(row);
    }
  }
}

FlightDump interpret_dump(const PlainData& data) {
  return DumpReader(data).read();
}

FlightDump read_flight_dump(const std::filesystem::path& file) {
  return interpret_dump(read_data(file));
}

}  // namespace nccltap::importers
