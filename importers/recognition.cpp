#include "importers/recognition.h"

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>

#include "importers/bytes/byte_stream.h"
#include "importers/bytes/pickle.h"
#include "importers/bytes/text.h"
#include "importers/limits.h"

namespace nccltap::importers {
namespace {

constexpr std::size_t kHeadBytes = 16 * limit::kKibibyte;

bool contains_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return contains(text, part); });
}

bool has_kineto_arguments(std::string_view head) {
  return contains(head, R"("ph")") &&
         contains_any(head, {R"("External id")", R"("Ev Idx")", R"("correlation")"});
}

std::optional<Format> format_of_json(std::string_view head) {
  const bool has_kineto_header =
      contains(head, R"("schemaVersion")") &&
      contains_any(head, {R"("deviceProperties")", R"("distributedInfo")", R"("traceEvents")"});
  // Tools that rewrite a trace may put the events first.
  const bool has_kineto_events =
      contains(head, R"("traceEvents")") &&
      contains_any(head, {R"("distributedInfo")", R"("External id")", R"("Ev Idx")",
                          R"("correlation")", R"("Collective name")"});
  if (has_kineto_header || has_kineto_events) {
    return Format::kineto;
  }
  const bool has_groups =
      contains(head, R"("pg_config")") && !contains(head, R"("distributedInfo")");
  const bool has_entries = contains(head, R"("entries")") &&
                           contains_any(head, {R"("pg_id")", R"("collective_seq_id")"});
  const bool has_frames =
      contains(head, R"("entries")") && contains(head, R"("frames")") && contains(head, "torch");
  return has_groups || has_entries || has_frames ? std::optional(Format::flight_recorder)
                                                 : std::nullopt;
}

bool is_pickled_dump(std::string_view head, const std::filesystem::path& file) {
  // One that is named like a dump and is something else deserves to be refused aloud.
  const std::string name = file.filename().string();
  const bool is_named_like_one = contains_any(name, {"_dump_", "rank_"}) && is_digit(name.back());
  return is_named_like_one || contains_any(head, {"pg_config", "pg_id", "collective_seq_id"}) ||
         (contains(head, "entries") && contains(head, "frames"));
}

}  // namespace

std::optional<Recognition> examine(const std::filesystem::path& file) {
  const std::string head = read_up_to(*open_content(file).bytes, kHeadBytes);
  if (is_pickle(head)) {
    return is_pickled_dump(head, file) ? std::optional(Recognition{Format::flight_recorder})
                                       : std::nullopt;
  }
  std::string_view text = head;
  consume(text, kByteOrderMark);
  text = trimmed(text);
  if (text.starts_with('{')) {
    const std::optional<Format> format = format_of_json(text);
    return format ? std::optional(Recognition{*format}) : std::nullopt;
  }
  if (text.starts_with('[') && has_kineto_arguments(text)) {
    return Recognition{Format::kineto};
  }
  const bool is_table = !text.starts_with('[') && !contains(text.substr(0, 64), {"\0", 1});
  const std::optional<CsvLayout> layout = is_table ? find_csv_layout(head) : std::nullopt;
  return layout ? std::optional(Recognition{Format::csv, *layout}) : std::nullopt;
}

std::optional<Format> recognise(const std::filesystem::path& file) {
  const std::optional<Recognition> recognition = examine(file);
  return recognition ? std::optional(recognition->format) : std::nullopt;
}

}  // namespace nccltap::importers
