#include "importers/csv/record.h"

#include <algorithm>
#include <array>
#include <limits>
#include <string>

#include "importers/bytes/text.h"
#include "importers/limits.h"
#include "model/numbers.h"

namespace nccltap::importers {
namespace {

// What pandas, R, SQL and spreadsheets write for an empty cell.
bool is_missing_text(std::string_view text) {
  return text == "NA" || text == "nan" || text == "NaN" || text == "<NA>" || text == "NULL" ||
         text == "\\N" || text == "#N/A";
}

// These could be a range's name, but not a number or one of our words.
bool is_missing_word(std::string_view text) {
  return is_missing_text(text) || text == "None" || text == "null" || text == "N/A" ||
         text == "n/a" || text == "-";
}

bool is_timestamp(Column column) {
  return column == Column::host_start_ns || column == Column::launch_return_ns ||
         column == Column::gpu_start_ns;
}

bool is_blank(std::string_view cell) {
  return trimmed(cell).empty();
}

}  // namespace

std::string_view without_formula_guard(std::string_view cell) {
  const std::size_t first = cell.find_first_not_of('\'');
  const bool is_guarded =
      first > 0 && first < cell.size() && contains("=+-@\t\r", cell.substr(first, 1));
  return cell.substr(is_guarded ? 1 : 0);
}

CsvRecord::Role CsvRecord::role() const {
  const std::string_view kind = word(Column::kind);
  const bool is_meta = equal_ignoring_case(kind, name_of(Kind::meta));
  if (cells_.size() != layout_.width) {
    require_known_width();
    // Some spreadsheets leave out a row's last cells where they are empty.
    const std::size_t needed = layout_.position_of(is_meta ? Column::info : Column::status);
    const bool has_enough = cells_.size() > needed + (is_meta ? 0 : 1);
    if (!reader_.has_line_ending() && !has_enough && !std::ranges::all_of(cells_, is_blank)) {
      return Role::cut;
    }
  }
  if (is_meta) {
    return Role::meta;
  }
  if (kind.empty() && word(Column::status).empty() && !parse_comm(word(Column::comm))) {
    return std::ranges::all_of(cells_, is_blank) ? Role::filler : Role::foreign;
  }
  return is_header() ? Role::filler : Role::call;
}

bool CsvRecord::is_header() const {
  const auto names_itself = [&](Column column) {
    return layout_.position_of(column) == CsvLayout::kAbsent ||
           folded(cell(column)) == folded(name_of(column));
  };
  if (!equal_ignoring_case(word(Column::kind), name_of(Column::kind))) {
    return false;
  }
  for (std::size_t column = 0; column < kColumnNames.size(); ++column) {
    if (!names_itself(static_cast<Column>(column))) {
      reader_.refuse("a second header has other columns than the first");
    }
  }
  return true;
}

void CsvRecord::require_known_width() const {
  if (cells_.size() > layout_.width &&
      !std::ranges::all_of(cells_.subspan(layout_.width), is_blank)) {
    refuse_as_too_wide();
  }
}

void CsvRecord::refuse_as_too_wide() const {
  reader_.refuse("the row has " + std::to_string(cells_.size()) + " cells and the header " +
                 std::to_string(layout_.width) +
                 ": a separator or a decimal comma may be outside quotes");
}

void CsvRecord::read_call(Row& row, Dependencies& dependencies) const {
  row.id = id().value_or(0);
  read_operation(row);
  read_arguments(row);
  read_times(row);
  read_outcome(row);
  read_dependencies(row, dependencies);
}

void CsvRecord::read_operation(Row& row) const {
  const std::string_view name = word(Column::op);
  if (name.empty()) {
    refuse(Column::op, "is empty");
  }
  const std::optional<Op> op = parse_op(name);
  row.op = op.value_or(Op::other);
  row.other_op = op ? std::string_view() : without_formula_guard(name);
  row.kind = parse_kind(word(Column::kind)).value_or(kind_of(row.op));
  row.seq = integer(Column::seq, 0, limit::kCounter);
  row.replay = integer(Column::replay, 0, limit::kCounter);
  row.launch = integer(Column::launch, 0, kLargestInteger);
  row.launch_ops = small_integer(Column::launch_ops);
  row.step = integer(Column::step, -kLargestInteger, kLargestInteger);
  row.stack = integer(Column::stack, 0, kLargestInteger);
  row.range = text(Column::range);
}

void CsvRecord::read_arguments(Row& row) const {
  const std::string_view dtype = word(Column::dtype);
  const std::string_view redop = word(Column::redop);
  row.dtype = dtype.empty() ? std::nullopt : parse_data_type(dtype);
  row.redop = redop.empty() ? std::nullopt : parse_redop(redop);
  row.count = unsigned_integer(Column::count);
  row.root = small_integer(Column::root);
  row.peer = small_integer(Column::peer);
  row.bytes = integer(Column::bytes, 0, kLargestInteger);
  row.stream = stream();
  row.thread = integer(Column::thread, -kLargestInteger, kLargestInteger);
}

void CsvRecord::read_times(Row& row) const {
  row.host_start_ns = integer(Column::host_start_ns, 0, limit::kTimestampNs);
  row.launch_return_ns = integer(Column::launch_return_ns, 0, limit::kTimestampNs);
  row.gpu_start_ns = integer(Column::gpu_start_ns, 0, limit::kTimestampNs);
  row.host_dur_ns = integer(Column::host_dur_ns, 0, limit::kDurationNs);
  row.gpu_dur_ns = integer(Column::gpu_dur_ns, 0, limit::kDurationNs);
  row.gpu_share_ns = integer(Column::gpu_share_ns, 0, limit::kDurationNs);
  row.uncertainty_ns = integer(Column::uncertainty_ns, 0, limit::kDurationNs);
  row.algbw_gbs = bandwidth(Column::algbw_gbs);
  row.busbw_gbs = bandwidth(Column::busbw_gbs);
}

void CsvRecord::read_outcome(Row& row) const {
  // A status of a later version must not read as a hang.
  row.status = known_status().value_or(row.gpu_dur_ns ? Status::ok : Status::issued);
  row.timing = parse_timing(word(Column::timing)).value_or(Timing::events);
  row.flags = parse_flags(word(Column::flags));
  row.info = text(Column::info);
  row.algo = word(Column::algo);
  row.proto = word(Column::proto);
}

void CsvRecord::read_dependencies(Row& row, Dependencies& dependencies) const {
  const auto time_in = [this](Column column) { return integer(column, 0, limit::kTimestampNs); };
  row.exposed_ns = integer(Column::exposed_ns, 0, limit::kDurationNs);
  row.joined_by = parse_joined_by(word(Column::joined_by)).value_or(JoinedBy::none);
  dependencies = {.fork_call_ns = time_in(Column::fork_call_ns),
                  .fork_ns = time_in(Column::fork_ns),
                  .join_call_ns = time_in(Column::join_call_ns),
                  .join_ns = time_in(Column::join_ns),
                  .sync_start_ns = time_in(Column::sync_start_ns),
                  .sync_end_ns = time_in(Column::sync_end_ns),
                  .sync_dur_ns = integer(Column::sync_dur_ns, 0, limit::kDurationNs)};
  // Without a duration the whole span counts, as it does in a journal.
  if (!dependencies.sync_dur_ns && dependencies.sync_start_ns && dependencies.sync_end_ns) {
    dependencies.sync_dur_ns = std::clamp<std::int64_t>(
        *dependencies.sync_end_ns - *dependencies.sync_start_ns, 0, limit::kDurationNs);
  }
  std::string_view ids = word(Column::after);
  // A tool that finds one id in each cell takes them for numbers, and may write 1.2E+06.
  if (!ids.empty() && (!contains(ids, "+") || ids.find_first_of("eE") != std::string_view::npos)) {
    dependencies.after.add(integer(Column::after, 0, kLargestInteger).value_or(0));
    ids = {};
  }
  while (!ids.empty()) {
    const std::string_view first = ids.substr(0, ids.find('+'));
    const std::optional<std::int64_t> id = parse_integer<std::int64_t>(first);
    if (!id || *id < 0 || !dependencies.after.add(*id)) {
      refuse(Column::after, "is not up to four ids, joined by +");
    }
    ids.remove_prefix(std::min(first.size() + 1, ids.size()));
  }
  const bool has_any = dependencies.fork_ns || dependencies.join_ns || dependencies.sync_end_ns ||
                       !dependencies.after.ids().empty();
  row.dependencies = has_any ? &dependencies : nullptr;
}

std::optional<Status> CsvRecord::known_status() const {
  const std::string_view name = word(Column::status);
  if (name.empty()) {
    refuse(Column::status, "is empty");
  }
  const std::optional<Status> status = parse_status(name);
  if (!status && cells_.size() > layout_.width) {
    refuse_as_too_wide();
  }
  return status ? status : parse_status(folded(name));
}

std::optional<Communicator> CsvRecord::comm_key() const {
  const std::string_view name = word(Column::comm);
  if (name.empty()) {
    return std::nullopt;
  }
  const std::optional<CommId> id = parse_comm(name);
  if (!id) {
    refuse(Column::comm, "is not c and 16 hexadecimal digits");
  }
  return Communicator{.id = *id, .rank = small_integer(Column::comm_rank)};
}

std::optional<int> CsvRecord::comm_size() const {
  // A creation that failed may have been given any number.
  const std::optional<int> size = small_integer(Column::comm_size);
  return size <= limit::kRanks ? size : std::nullopt;
}

std::optional<std::int64_t> CsvRecord::id() const {
  const std::optional<std::int64_t> id = integer(Column::id, 0, kLargestInteger - 1);
  if (!id && layout_.position_of(Column::id) != CsvLayout::kAbsent) {
    refuse(Column::id, "is empty");
  }
  return id;
}

std::optional<int> CsvRecord::rank(Column column) const {
  return integer(column, 0, limit::kRanks);
}

std::optional<int> CsvRecord::small_integer(Column column) const {
  return integer(column, std::numeric_limits<int>::min(), std::numeric_limits<int>::max());
}

std::optional<std::int64_t> CsvRecord::respelled_integer(Column column, std::int64_t least,
                                                         std::int64_t most) const {
  const std::optional<SpelledInteger> spelled = spelled_integer(column);
  if (!spelled) {
    return std::nullopt;
  }
  if (std::cmp_greater(spelled->magnitude, spelled->negative ? -least : most)) {
    refuse(column, "is out of range");
  }
  if (rounding_ != nullptr && spelled->was_float && is_timestamp(column)) {
    rounding_->note_float(*spelled, cell(column), reader_.line());
  }
  const auto magnitude = static_cast<std::int64_t>(spelled->magnitude);
  return spelled->negative ? -magnitude : magnitude;
}

std::optional<std::int64_t> CsvRecord::lone_timestamp(Column column) const {
  const std::optional<SpelledInteger> spelled = spelled_integer(column);
  if (spelled && spelled->last_digit > kSecond) {
    reader_.refuse(TimestampRounding::explain(cell(column)));
  }
  return integer(column, 0, limit::kTimestampNs);
}

std::optional<SpelledInteger> CsvRecord::spelled_integer(Column column) const {
  const std::string_view spelling = word(column);
  if (spelling.empty()) {
    return std::nullopt;
  }
  const SpelledInteger number = parse_spelled_integer(spelling, layout_.decimal_mark);
  switch (number.problem) {
    case SpelledInteger::Problem::none:
      break;
    case SpelledInteger::Problem::not_a_number:
      refuse(column, "is not a number");
    case SpelledInteger::Problem::fraction:
      refuse(column, "is not a whole number");
    case SpelledInteger::Problem::too_large:
      refuse(column, "is out of range");
    case SpelledInteger::Problem::ambiguous:
      refuse(column, "may hold thousands or decimals: save the file without digit grouping");
  }
  return number;
}

std::optional<std::uint64_t> CsvRecord::unsigned_integer(Column column) const {
  if (const std::optional<std::uint64_t> plain = plain_digits(cell(column))) {
    return plain;
  }
  const std::optional<SpelledInteger> spelled = spelled_integer(column);
  if (spelled && spelled->negative) {
    refuse(column, "is out of range");
  }
  return spelled ? std::optional(spelled->magnitude) : std::nullopt;
}

std::optional<std::uint64_t> CsvRecord::stream() const {
  std::string_view digits = word(Column::stream);
  if (!consume(digits, "0x") && !consume(digits, "0X")) {
    // Arrow and DuckDB read it as a number, and write it back in decimal.
    return unsigned_integer(Column::stream);
  }
  const auto handle = parse_integer<std::uint64_t>(digits, 16);
  if (!handle) {
    refuse(Column::stream, "is not a number");
  }
  return handle;
}

std::optional<double> CsvRecord::bandwidth(Column column) const {
  const std::string_view spelling = word(column);
  if (spelling.empty()) {
    return std::nullopt;
  }
  const std::optional<double> value = parse_spelled_real(spelling);
  if (!value) {
    refuse(column, "is not a number");
  }
  return value;
}

std::string_view CsvRecord::word(Column column) const {
  const std::string_view content = trimmed(cell(column));
  return is_missing_word(content) ? std::string_view() : content;
}

std::string_view CsvRecord::text(Column column) const {
  const std::string_view content = cell(column);
  if (content.empty()) {
    return content;
  }
  // Spaces are padding only if the table is padded.
  const std::string_view kind = cell(Column::kind);
  const std::string_view own = trimmed(kind) == kind ? content : trimmed(content);
  return is_missing_text(own) ? std::string_view() : without_formula_guard(own);
}

void CsvRecord::refuse(Column column, std::string_view problem) const {
  // The cells have moved, though the one that was pushed out is empty.
  if (cells_.size() > layout_.width) {
    refuse_as_too_wide();
  }
  const std::string value = cell(column).empty() ? " " : " " + excerpt(cell(column)) + " ";
  reader_.refuse(std::string(name_of(column)) + value + std::string(problem));
}

}  // namespace nccltap::importers
