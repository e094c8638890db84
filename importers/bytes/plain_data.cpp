#include "importers/bytes/plain_data.h"

#include <algorithm>

#include "importers/bytes/json_stream.h"
#include "importers/limits.h"
#include "model/numbers.h"

namespace nccltap::importers {
namespace {

class DataBuilder final : public JsonHandler {
 public:
  explicit DataBuilder(PlainData& data) : data_(data) {}

  void open(Container container) override {
    const PlainData::Value value = container == Container::array
                                       ? PlainData::Value(data_.add_list())
                                       : PlainData::Value(data_.add_dictionary());
    add(value);
    open_.push_back(value);
  }
  void close() override { open_.pop_back(); }
  void key(std::string_view name) override { text(name); }
  void null() override { add({}); }
  void integer(std::int64_t value) override { add(value); }
  void real(double value, std::string_view) override { add(value); }
  void text(std::string_view value) override { add(data_.add_text(value)); }

 private:
  void add(PlainData::Value value) {
    data_.count_values(1);
    if (open_.empty()) {
      data_.root = value;
    } else {
      data_.append(open_.back(), {&value, 1});
    }
  }

  PlainData& data_;
  std::vector<PlainData::Value> open_;
};

}  // namespace

PlainData::Text PlainData::add_text(std::string_view text) {
  text_bytes_ += text.size();
  if (text_bytes_ > limit::kDumpBytes) {
    refuse(file_, "holds more than " + std::to_string(limit::kDumpBytes / limit::kMebibyte) +
                      " MiB of text");
  }
  texts_.emplace_back(text);
  return {texts_.size() - 1};
}

std::size_t PlainData::add_container() {
  containers_.emplace_back();
  return containers_.size() - 1;
}

bool PlainData::append(Value container, std::span<const Value> values) {
  const auto* const list = std::get_if<List>(&container);
  const auto* const dictionary = std::get_if<Dictionary>(&container);
  if (list == nullptr && dictionary == nullptr) {
    return false;
  }
  std::vector<Value>& content = containers_[list != nullptr ? list->index : dictionary->index];
  content.insert(content.end(), values.begin(), values.end());
  return true;
}

std::optional<std::int64_t> PlainData::integer(Value value) const {
  if (const auto* const number = std::get_if<std::int64_t>(&value)) {
    return *number;
  }
  return parse_integer<std::int64_t>(text(value));
}

std::optional<double> PlainData::real(Value value) const {
  if (const auto* const number = std::get_if<double>(&value)) {
    return *number;
  }
  return integer(value);
}

std::string_view PlainData::text(Value value) const {
  const auto* const found = std::get_if<Text>(&value);
  const std::string_view content = found != nullptr ? texts_[found->index] : std::string_view();
  count_reads(content.size() / sizeof(Value));
  return content;
}

std::span<const PlainData::Value> PlainData::items(Value list) const {
  const auto* const found = std::get_if<List>(&list);
  if (found == nullptr) {
    return {};
  }
  count_reads(containers_[found->index].size());
  return containers_[found->index];
}

std::span<const PlainData::Value> PlainData::keys_and_values(Value dictionary) const {
  const auto* const found = std::get_if<Dictionary>(&dictionary);
  const auto content = found != nullptr ? items(List{found->index}) : std::span<const Value>();
  return content.first(content.size() - (content.size() % 2));
}

PlainData::Value PlainData::find(Value dictionary, std::string_view key) const {
  const std::span<const Value> content = keys_and_values(dictionary);
  for (std::size_t index = 0; index < content.size(); index += 2) {
    if (text(content[index]) == key) {
      return content[index + 1];
    }
  }
  return {};
}

void PlainData::count_values(std::size_t count) {
  values_ += count;
  if (values_ > limit::kDumpValues) {
    refuse(file_, "holds more than " + std::to_string(limit::kDumpValues) + " values");
  }
}

void PlainData::count_reads(std::size_t count) const {
  // An entry is searched once for each of its fields.
  constexpr std::size_t kReadsPerValue = 64;
  reads_ += count;
  if (reads_ > kReadsPerValue * (values_ + (text_bytes_ / sizeof(Value)))) {
    refuse(file_, "refers to the same data over and over, which no dump does");
  }
}

PlainData read_json_data(ByteStream& bytes, const std::filesystem::path& file) {
  PlainData data(file);
  DataBuilder builder(data);
  parse_json(bytes, file, builder);
  return data;
}

}  // namespace nccltap::importers
