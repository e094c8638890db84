#include "exporters/csv.h"

#include <vector>

#include "exporters/text.h"

namespace nccltap {
namespace {

constexpr std::string_view kHeader =
    "id,rank,world_size,host,pid,device,comm,comm_name,comm_rank,comm_size,kind,op,seq,replay,"
    "count,dtype,redop,root,peer,bytes,stream,thread,launch,launch_ops,host_start_ns,host_dur_ns,"
    "launch_return_ns,gpu_start_ns,gpu_dur_ns,gpu_share_ns,uncertainty_ns,algbw_gbs,busbw_gbs,"
    "timing,status,info,flags,algo,proto,step,range";
constexpr std::string_view kMergedHeader = ",clock_offset_ns,wait_ns,transfer_ns,last_rank";
constexpr std::string_view kLineEnd = "\r\n";
constexpr int kBandwidthDigits = 6;
constexpr std::size_t kMostPlaces = 64 * 1024;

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

CsvWriter::CsvWriter(OutputFile& file, Layout layout) : file_(file), layout_(layout) {
  file_.write(kHeader);
  if (layout_ == Layout::merged) {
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
  write_line(row, place, merged);
}

void CsvWriter::write_meta_rows(const Process& process, std::int64_t first_id) {
  Row row{.id = first_id, .kind = Kind::meta};
  for (const Fact& fact : all_facts(process)) {
    row.other_op = fact.name;
    row.info = fact.value;
    write_line(row, place_cells(process, nullptr, fact.device), {});
    ++row.id;
  }
}

void CsvWriter::write_line(const Row& row, std::string_view place, const MergedColumns& merged) {
  file_.write_number(row.id);
  file_.write(place);
  write_call(row);
  write_times(row);
  write_outcome(row, merged);
  file_.write(kLineEnd);
}

void CsvWriter::write_call(const Row& row) {
  word_cell(name_of(row.kind));
  if (row.other_op.empty()) {
    word_cell(name_of(row.op));
  } else {
    text_cell(row.other_op);
  }
  number_cell(row.seq);
  number_cell(row.replay);
  number_cell(row.count);
  word_cell(row.dtype ? name_of(*row.dtype) : "");
  word_cell(row.redop ? name_of(*row.redop) : "");
  number_cell(row.root);
  number_cell(row.peer);
  number_cell(row.bytes);
  file_.write(',');
  if (row.stream) {
    file_.write("0x");
    file_.write_number(*row.stream, 16);
  }
  number_cell(row.thread);
  number_cell(row.launch);
  number_cell(row.launch_ops);
}

void CsvWriter::write_times(const Row& row) {
  number_cell(row.host_start_ns);
  number_cell(row.host_dur_ns);
  number_cell(row.launch_return_ns);
  number_cell(row.gpu_start_ns);
  number_cell(row.gpu_dur_ns);
  number_cell(row.gpu_share_ns);
  number_cell(row.uncertainty_ns);
  bandwidth_cell(row.algbw_gbs);
  bandwidth_cell(row.busbw_gbs);
  word_cell(name_of(row.timing));
}

void CsvWriter::write_outcome(const Row& row, const MergedColumns& merged) {
  word_cell(name_of(row.status));
  text_cell(row.info);
  word_cell(row.flags == 0 ? "" : name_of_flags(row.flags));
  text_cell(row.algo);
  text_cell(row.proto);
  number_cell(row.step);
  text_cell(row.range);
  if (layout_ == Layout::merged) {
    number_cell(merged.clock_offset_ns);
    number_cell(merged.wait_ns);
    number_cell(merged.transfer_ns);
    number_cell(merged.last_rank);
  }
}

template <typename Number>
void CsvWriter::number_cell(const std::optional<Number>& value) {
  file_.write(',');
  if (value) {
    file_.write_number(*value);
  }
}

void CsvWriter::bandwidth_cell(const std::optional<double>& value) {
  file_.write(',');
  if (value) {
    file_.write_number(*value, std::chars_format::general, kBandwidthDigits);
  }
}

void CsvWriter::word_cell(std::string_view word) {
  file_.write(',');
  file_.write(word);
}

void CsvWriter::text_cell(std::string_view text) {
  file_.write(',');
  if (!text.empty()) {
    file_.write(csv_field(text));
  }
}

}  // namespace nccltap
