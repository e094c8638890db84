#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace nccltap::report {

using Json = nlohmann::ordered_json;

template <typename Value>
[[nodiscard]] Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

[[nodiscard]] inline Json or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

template <typename Item, typename ToJson>
[[nodiscard]] Json list_json(const std::vector<Item>& items, ToJson to_json) {
  Json list = Json::array();
  for (const Item& item : items) {
    list.push_back(to_json(item));
  }
  return list;
}

// In plain ASCII, whatever bytes its texts hold.
[[nodiscard]] inline std::string one_line_of(const Json& value) {
  constexpr int kOneLine = -1;
  return value.dump(kOneLine, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

// One object, written a list item at a time: a large job's tables would take many times their
// size as a tree. Each item gets a line, which also suits grep.
class JsonDocument {
 public:
  void add(std::string_view key, const Json& value) {
    begin_member(key);
    text_ += one_line_of(value);
  }

  template <typename Items, typename ToJson>
  void add_list(std::string_view key, const Items& items, const ToJson& to_json) {
    begin_member(key);
    text_ += '[';
    std::string_view separator = "\n  ";
    for (const auto& item : items) {
      text_ += separator;
      text_ += one_line_of(to_json(item));
      separator = ",\n  ";
    }
    text_ += ']';
  }

  [[nodiscard]] std::string finish() && { return std::move(text_) + "}\n"; }

 private:
  void begin_member(std::string_view key) {
    text_ += text_.empty() ? "{\"" : ",\n \"";
    text_.append(key).append("\": ");
  }

  std::string text_;
};

}  // namespace nccltap::report
