#include "importers/bytes/json_repair.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "importers/bytes/text.h"
#include "importers/limits.h"
#include "model/utf8.h"

namespace nccltap::importers {
namespace {

// How far past a name's key its end is looked for.
constexpr std::size_t kLookAhead = 4 * limit::kKibibyte;

std::size_t valid_length(std::string_view text) {
  if (text.front() == '\\') {
    return text.size() > 1 && contains("\"\\/bfnrtu", text.substr(1, 1)) ? 2 : 0;
  }
  const std::optional<Utf8Character> character = first_character(text);
  return character && character->code >= ' ' ? character->length : 0;
}

bool consume_token(std::string_view& text, std::string_view token) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  return consume(text, token);
}

// The text's size if there is none.
std::size_t find_quote(std::string_view text, std::size_t from) {
  while (from < text.size() && text[from] != '"') {
    from += text[from] == '\\' ? 2 : 1;
  }
  return std::min(from, text.size());
}

// Whether the next key or the object's end comes there, as far as the text goes.
bool can_follow_a_value(std::string_view text) {
  if (consume_token(text, "}")) {
    return consume_token(text, ",") || consume(text, "}") || consume(text, "]") || text.empty();
  }
  if (!consume(text, ",") || !consume_token(text, "\"")) {
    return text.empty();
  }
  text.remove_prefix(std::min(find_quote(text, 0) + 1, text.size()));
  return consume_token(text, ":") || text.empty();
}

// In a name that begins the text. The name may hold a dictionary, so it ends outside its braces if
// it can. None if it has no end on its line, and the parser may say what is wrong.
std::vector<std::size_t> find_bare_quotes(std::string_view text) {
  std::vector<std::size_t> quotes;
  std::size_t before_first_end = 0;
  std::ptrdiff_t depth = 0;
  for (std::size_t from = 0, quote = find_quote(text, 0); quote < text.size();
       from = quote + 1, quote = find_quote(text, from)) {
    const bool may_end = can_follow_a_value(text.substr(quote + 1));
    if (may_end && quotes.empty()) {
      return {};
    }
    const std::string_view passed = text.substr(from, quote - from);
    if (contains(passed, "\n")) {
      break;
    }
    depth += std::ranges::count(passed, '{') - std::ranges::count(passed, '}');
    if (may_end && depth <= 0) {
      return quotes;
    }
    before_first_end = may_end && before_first_end == 0 ? quotes.size() : before_first_end;
    quotes.push_back(quote);
  }
  quotes.resize(before_first_end);
  return quotes;
}

// Does nothing unless the key `name` begins there.
void escape_quotes_in_name(std::string& text, std::size_t key) {
  std::string_view value = std::string_view(text).substr(key, kLookAhead);
  if (!consume(value, R"("name")") || !consume_token(value, ":") || !consume_token(value, "\"")) {
    return;
  }
  const std::vector<std::size_t> quotes = find_bare_quotes(value);
  if (quotes.empty()) {
    return;
  }
  std::string escaped;
  std::size_t from = 0;
  for (const std::size_t quote : quotes) {
    escaped.append(value.substr(from, quote - from)).append("\\");
    from = quote;
  }
  text.replace(static_cast<std::size_t>(value.data() - text.data()), from, escaped);
}

}  // namespace

std::size_t JsonRepair::mend(std::string& text, bool is_last) {
  const std::size_t held_back = is_last ? 0 : kLookAhead;
  std::size_t at = 0;
  while (at + held_back < text.size()) {
    const auto byte = static_cast<unsigned char>(text[at]);
    std::size_t length = 1;
    if (byte == '"') {
      in_string_ = !in_string_;
      if (in_string_ && text[at + 1] == 'n') {
        escape_quotes_in_name(text, at);
      }
    } else if (in_string_ && (byte == '\\' || byte < ' ' || byte >= 0x80)) {
      length = valid_length(std::string_view(text).substr(at));
    } else if (byte == ':' && !in_string_ && text.compare(at, 3, ": ,") == 0) {
      text[at + 1] = '0';
    }
    if (length == 0) {
      text[at] = '?';
    }
    at += std::max<std::size_t>(length, 1);
  }
  return at;
}

}  // namespace nccltap::importers
