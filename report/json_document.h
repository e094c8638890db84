#pragma once

#include <initializer_list>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace nccltap::report {

using Json = nlohmann::ordered_json;

template <typename Value>
[[nodiscard]] Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

[[nodiscard]] inline Json or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

struct Member {
  std::string_view key;
  // So that it can be moved out of an initializer list.
  mutable Json value;
};

// For long tables: Json's own braces first make an array of each member. The keys must differ.
[[nodiscard]] inline Json object_of(std::initializer_list<Member> members) {
  Json::object_t object;
  object.reserve(members.size());
  for (const Member& member : members) {
    object.emplace_back(member.key, std::move(member.value));
  }
  return object;
}

// One object, written a list item at a time: a large job's tables would take many times their
// size as a tree. Each item gets a line, which also suits grep.
class JsonDocument {
 public:
  void add(std::string_view key, const Json& value) {
    begin_member(key);
    append(value);
  }

  template <typename Items, typename ToJson>
  void add_list(std::string_view key, const Items& items, ToJson to_json) {
    begin_member(key);
    text_ += '[';
    std::string_view separator = "\n  ";
    for (const auto& item : items) {
      text_ += separator;
      append(to_json(item));
      separator = ",\n  ";
    }
    text_ += ']';
  }

  // Both must have a member.
  void add_members_of(const JsonDocument& other) { text_.append(",\n ").append(other.text_, 1); }

  [[nodiscard]] std::string finish() && { return std::move(text_) + "}\n"; }

 private:
  void begin_member(std::string_view key) {
    text_ += text_.empty() ? "{\"" : ",\n \"";
    text_.append(key).append("\": ");
  }

  void append(const Json& value) {
    constexpr int kOneLine = -1;
    text_ += value.dump(kOneLine, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
  }

  std::string text_;
};

}  // namespace nccltap::report
