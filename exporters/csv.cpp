#include "exporters/csv.h"

#include <charconv>
#include <vector>

#include "exporters/text.h"

namespace nccltap {
namespace {

constexpr std::string_view kHeader =
    "id,rank,world_size,host,pid,device,comm,comm_name,comm_rank,comm_size,kind,op,seq,replay,"
    "count,dtype,redop,root,peer,bytes,stream,thread,launch,launch_ops,host_start_ns,host_dur_ns,"
    "launch_return_ns,gpu_start_ns,gpu_dur_ns,gpu_share_ns,uncertainty_ns,algbw_gbs,busbw_gbs,"
    "timing,status,info,flags,algo,proto,step,range,stack,exposed_ns,joined_by,"
    "fork_call_ns,fork_ns,join_call_ns,join_ns,after,sync_start_ns,sync_end_ns,sync_dur_ns,site";
constexpr std::string_view kMergedHeader = ",clock_offset_ns,wait_ns,transfer_ns,last_rank";
constexpr std::string_view kLineEnd = "\r\n";
constexpr std::size_t kMostPlaces = 64 * 1024;

template <typename Number, typename... Format>
void number_cell(OutputFile& file, const std::optional<Number>& value, Format... format) {
  file.write(',');
  if (value) {
    file.write_number(*value, format...);
  }
}

// Text that needs no quotes, or has them.
void word_cell(OutputFile& file, std::string_view word) {
  file.write(',');
  file.write(word);
}

void text_cell(OutputFile& file, std::string_view text) {
  file.write(',');
  if (!text.empty()) {
    file.write(csv_field(text));
  }
}

void write_arguments(OutputFile& file, const Row& row) {
  number_cell(file, row.seq);
  number_cell(file, row.replay);
  number_cell(file, row.count);
  word_cell(file, row.dtype ? name_of(*row.dtype) : "");
  word_cell(file, row.redop ? name_of(*row.redop) : "");
  number_cell(file, row.root);
  number_cell(file, row.peer);
  number_cell(file, row.bytes);
  word_cell(file, row.stream ? "0x" : "");
  if (row.stream) {
    file.write_number(*row.stream, 16);
  }
  number_cell(file, row.thread);
}

void write_measurement(OutputFile& file, const Row& row) {
  number_cell(file, row.launch);
  number_cell(file, row.launch_ops);
  number_cell(file, row.host_start_ns);
  number_cell(file, row.host_dur_ns);
  number_cell(file, row.launch_return_ns);
  number_cell(file, row.gpu_start_ns);
  number_cell(file, row.gpu_dur_ns);
  number_cell(file, row.gpu_share_ns);
  number_cell(file, row.uncertainty_ns);
  number_cell(file, row.algbw_gbs, std::chars_format::general, kBandwidthDigits);
  number_cell(file, row.busbw_gbs, std::chars_format::general, kBandwidthDigits);
  word_cell(file, name_of(row.timing));
}

void write_dependencies(OutputFile& file, const Row& row) {
  number_cell(file, row.exposed_ns);
  word_cell(file, name_of(row.joined_by));
  static constexpr Dependencies kNoDependencies;
  const Dependencies& known = row.dependencies != nullptr ? *row.dependencies : kNoDependencies;
  number_cell(file, known.fork_call_ns);
  number_cell(file, known.fork_ns);
  number_cell(file, known.join_call_ns);
  number_cell(file, known.join_ns);
  file.write(',');
  for (const std::int64_t& id : known.after.ids()) {
    file.write(&id == known.after.ids().data() ? "" : "+");
    file.write_number(id);
  }
  number_cell(file, known.sync_start_ns);
  number_cell(file, known.sync_end_ns);
  number_cell(file, known.sync_dur_ns);
}

template <typename Number>
void append_cell(std::string& cells, const std::optional<Number>& value) {
  cells += ',';
  if (value) {
    cells += std::to_string(*value);
  }
}

void append_cell(std::string& cells, std::string_view text) {
  cells += ',';
  cells += csv_field(text);
}

std::string place_cells(const Process& process, const Communicator* comm,
                        std::optional<int> device) {
  const Communicator none;
  const Communicator& known = comm != nullptr ? *comm : none;
  std::string cells;
  append_cell(cells, global_rank_of(process, Row{.comm = comm}));
  append_cell(cells, process.world_size);
  append_cell(cells, process.host);
  append_cell(cells, process.pid);
  append_cell(cells, device);
  append_cell(cells, comm != nullptr ? name_of_comm(comm->id) : "");
  append_cell(cells, known.name);
  append_cell(cells, known.rank);
  append_cell(cells, known.size);
  return cells;
}

std::vector<Fact> all_facts(const Process& process) {
  std::vector<Fact> facts = process.facts;
  const auto add = [&](std::string_view name, std::optional<std::int64_t> value) {
    if (value) {
      facts.push_back({.name = std::string(name), .value = std::to_string(*value)});
    }
  };
  add(fact::kStart, process.start_ns);
  add(fact::kHeartbeat, process.heartbeat_ns);
  add(fact::kTimerHeartbeat, process.timer_heartbeat_ns);
  add(fact::kExited, process.exited ? 1 : 0);
  add(fact::kDropped, process.dropped);
  for (const std::string& damage : process.damage) {
    facts.push_back({.name = std::string(fact::kDamage), .value = damage});
  }
  return facts;
}

}  // namespace

CsvWriter::CsvWriter(OutputFile& file, Columns columns) : file_(file), columns_(columns) {
  file_.write(kHeader);
  if (columns_ == Columns::merged) {
    file_.write(kMergedHeader);
  }
  file_.write(kLineEnd);
}

void CsvWriter::write_row(const Process& process, const Row& row, const MergedColumns& merged) {
  if (places_.size() > kMostPlaces) {
    places_.clear();
  }
  std::string& place = places_[{&process, row.comm}];
  if (place.empty()) {
    place = place_cells(process, row.comm, row.comm != nullptr ? row.comm->device : std::nullopt);
  }
  write_line(row, place, row.stack ? site_cell(process, *row.stack) : "", merged);
}

void CsvWriter::write_meta_rows(const Process& process, std::int64_t first_id) {
  Row row{.id = first_id, .kind = Kind::meta};
  for (const Fact& fact : all_facts(process)) {
    row.other_op = fact.name;
    row.info = fact.value;
    write_line(row, place_cells(process, nullptr, fact.device), "", {});
    ++row.id;
  }
}

std::string_view CsvWriter::site_cell(const Process& process, std::int64_t stack) {
  const auto [cells, is_new] = sites_.try_emplace(&process);
  if (is_new) {
    const Stacks stacks = stacks_of(process);
    for (const auto& [number, frames] : stacks.frames) {
      if (const std::optional<Site> site = own_site_of(python_frames_of(stacks, number))) {
        cells->second[number] = csv_field(site->text());
      }
    }
  }
  const auto found = cells->second.find(stack);
  return found != cells->second.end() ? found->second : std::string_view();
}

void CsvWriter::write_line(const Row& row, std::string_view place, std::string_view site,
                           const MergedColumns& merged) {
  file_.write_number(row.id);
  file_.write(place);
  word_cell(file_, name_of(row.kind));
  if (row.other_op.empty()) {
    word_cell(file_, name_of(row.op));
  } else {
    text_cell(file_, row.other_op);
  }
  write_arguments(file_, row);
  write_measurement(file_, row);
  word_cell(file_, name_of(row.status));
  text_cell(file_, row.info);
  text_cell(file_, row.flags == 0 ? "" : name_of_flags(row.flags));
  text_cell(file_, row.algo);
  text_cell(file_, row.proto);
  number_cell(file_, row.step ? row.step : merged.step);
  text_cell(file_, row.range);
  number_cell(file_, row.stack);
  write_dependencies(file_, row);
  word_cell(file_, site);
  if (columns_ == Columns::merged) {
    number_cell(file_, merged.clock_offset_ns);
    number_cell(file_, merged.wait_ns);
    number_cell(file_, merged.transfer_ns);
    number_cell(file_, merged.last_rank);
  }
  file_.write(kLineEnd);
}

}  // namespace nccltap
