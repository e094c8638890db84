#include "exporters/csv.h"

#include <array>
#include <charconv>
#include <vector>

#include "exporters/digits.h"
#include "exporters/text.h"

namespace nccltap {
namespace {

constexpr std::string_view kHeader =
    "id,rank,world_size,host,pid,device,comm,comm_name,comm_rank,comm_size,kind,op,seq,replay,"
    "count,dtype,redop,root,peer,bytes,stream,thread,launch,launch_ops,host_start_ns,host_dur_ns,"
    "launch_return_ns,gpu_start_ns,gpu_dur_ns,gpu_share_ns,uncertainty_ns,algbw_gbs,busbw_gbs,"
    "timing,status,info,flags,algo,proto,step,range,stack";
constexpr std::string_view kMergedHeader = ",clock_offset_ns,wait_ns,transfer_ns,last_rank";
constexpr std::string_view kLineEnd = "\r\n";
constexpr std::size_t kMostPlaces = 64 * 1024;

// A run of cells of bounded length, gathered on the stack with no check for room between them.
class Cells {
 public:
  // Each cell takes at most kLongestCell, and no run has more cells than a row.
  static constexpr std::size_t kLongestCell = 48;
  using Buffer = std::array<char, 48 * kLongestCell>;

  explicit Cells(Buffer& buffer) : start_(buffer.data()), next_(start_) {}

  template <typename Integer>
  void number(const std::optional<Integer>& value) {
    *next_++ = ',';
    if (value) {
      next_ = digits::put(next_, *value);
    }
  }

  void handle(const std::optional<std::uint64_t>& value) {
    word(value ? "0x" : "");
    if (value) {
      next_ = std::to_chars(next_, next_ + digits::kRoom, *value, 16).ptr;
    }
  }

  void bandwidth(const std::optional<double>& value) {
    *next_++ = ',';
    if (value) {
      next_ = digits::put_rounded(next_, *value);
    }
  }

  // One of our own, which needs no quotes.
  void word(std::string_view text) {
    *next_++ = ',';
    next_ += text.copy(next_, kLongestCell - 1);
  }

  // Valid until the next cell.
  [[nodiscard]] std::string_view take() { return {start_, std::exchange(next_, start_)}; }

 private:
  char* start_;
  char* next_;
};

void add_arguments(Cells& cells, const Row& row) {
  cells.number(row.seq);
  cells.number(row.replay);
  cells.number(row.count);
  cells.word(row.dtype ? name_of(*row.dtype) : "");
  cells.word(row.redop ? name_of(*row.redop) : "");
  cells.number(row.root);
  cells.number(row.peer);
  cells.number(row.bytes);
  cells.handle(row.stream);
  cells.number(row.thread);
}

void add_measurement(Cells& cells, const Row& row) {
  cells.number(row.launch);
  cells.number(row.launch_ops);
  cells.number(row.host_start_ns);
  cells.number(row.host_dur_ns);
  cells.number(row.launch_return_ns);
  cells.number(row.gpu_start_ns);
  cells.number(row.gpu_dur_ns);
  cells.number(row.gpu_share_ns);
  cells.number(row.uncertainty_ns);
  cells.bandwidth(row.algbw_gbs);
  cells.bandwidth(row.busbw_gbs);
  cells.word(name_of(row.timing));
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
  Cells::Buffer buffer;
  Cells cells(buffer);
  cells.word(name_of(row.kind));
  if (row.other_op.empty()) {
    cells.word(name_of(row.op));
  } else {
    file_.write(cells.take());
    text_cell(row.other_op);
  }
  add_arguments(cells, row);
  add_measurement(cells, row);
  cells.word(name_of(row.status));
  file_.write(cells.take());

  text_cell(row.info);
  text_cell(row.flags == 0 ? "" : name_of_flags(row.flags));
  text_cell(row.algo);
  text_cell(row.proto);
  cells.number(row.step);
  file_.write(cells.take());
  text_cell(row.range);
  cells.number(row.stack);
  if (layout_ == Layout::merged) {
    cells.number(merged.clock_offset_ns);
    cells.number(merged.wait_ns);
    cells.number(merged.transfer_ns);
    cells.number(merged.last_rank);
  }
  file_.write(cells.take());
  file_.write(kLineEnd);
}

void CsvWriter::text_cell(std::string_view text) {
  file_.write(',');
  if (!text.empty()) {
    file_.write(csv_field(text));
  }
}

}  // namespace nccltap
