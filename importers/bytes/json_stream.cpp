#include "importers/bytes/json_stream.h"

#include <algorithm>
#include <istream>
#include <limits>
#include <nlohmann/json.hpp>
#include <streambuf>
#include <string>

#include "importers/bytes/json_repair.h"
#include "importers/bytes/text.h"
#include "importers/limits.h"

namespace nccltap::importers {
namespace {

using Json = nlohmann::json;

// Feeds the parser.
class RepairedText final : public std::streambuf {
 public:
  RepairedText(ByteStream& bytes, const std::filesystem::path& file) : bytes_(bytes), file_(file) {}

  void note_token() { bytes_since_token_ = 0; }
  [[nodiscard]] bool is_exhausted() const { return is_exhausted_; }

  [[noreturn]] void refuse(const std::string& cause) const {
    importers::refuse(file_, first_line_ + std::count(eback(), gptr(), '\n'), cause);
  }

 protected:
  int_type underflow() override {
    constexpr std::size_t kChunkBytes = 64 * limit::kKibibyte;
    if (bytes_since_token_ > limit::kJsonTokenBytes) {
      refuse("a JSON value is longer than " +
             std::to_string(limit::kJsonTokenBytes / limit::kMebibyte) + " MiB");
    }
    first_line_ += std::count(eback(), egptr(), '\n');
    chunk_.erase(0, static_cast<std::size_t>(egptr() - eback()));
    const std::string more = read_up_to(bytes_, kChunkBytes);
    chunk_ += more;
    const std::size_t ready = repair_.mend(chunk_, more.size() < kChunkBytes);
    bytes_since_token_ += ready;
    setg(chunk_.data(), chunk_.data(), chunk_.data() + ready);
    is_exhausted_ = ready == 0;
    return is_exhausted_ ? traits_type::eof() : traits_type::to_int_type(chunk_.front());
  }

 private:
  ByteStream& bytes_;
  const std::filesystem::path& file_;
  std::string chunk_;
  std::size_t bytes_since_token_ = 0;
  std::int64_t first_line_ = 1;
  JsonRepair repair_;
  bool is_exhausted_ = false;
};

// nlohmann's SAX interface, within our limits.
class Relay {
 public:
  Relay(RepairedText& text, JsonHandler& handler) : text_(text), handler_(handler) {}

  bool null() {
    handler_.null();
    return go_on();
  }
  bool boolean(bool value) { return number_integer(value ? 1 : 0); }
  bool number_integer(std::int64_t value) {
    handler_.integer(value);
    return go_on();
  }
  bool number_unsigned(std::uint64_t value) {
    const bool fits = value <= std::numeric_limits<std::int64_t>::max();
    return fits ? number_integer(static_cast<std::int64_t>(value)) : null();
  }
  bool number_float(double value, const std::string& spelling) {
    handler_.real(value, spelling);
    return go_on();
  }
  bool string(const std::string& value) {
    handler_.text(value);
    return go_on();
  }
  bool binary(const Json::binary_t&) { return null(); }
  bool key(const std::string& name) {
    handler_.key(name);
    return go_on();
  }
  bool start_object(std::size_t) { return open(JsonHandler::Container::object); }
  bool start_array(std::size_t) { return open(JsonHandler::Container::array); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool parse_error(std::size_t, const std::string& token, const Json::exception&) {
    constexpr std::size_t kShown = 40;
    if (text_.is_exhausted()) {
      text_.refuse("the JSON ends too early: the file was cut short, or is still being written");
    }
    text_.refuse("this is not valid JSON: " + excerpt(std::string_view(token).substr(
                                                  token.size() - std::min(token.size(), kShown))));
  }

 private:
  bool go_on() {
    text_.note_token();
    return true;
  }
  bool open(JsonHandler::Container container) {
    if (++depth_ > limit::kNesting) {
      text_.refuse("the JSON is nested more than " + std::to_string(limit::kNesting) + " deep");
    }
    handler_.open(container);
    return true;
  }
  bool close() {
    --depth_;
    handler_.close();
    return true;
  }

  RepairedText& text_;
  JsonHandler& handler_;
  std::size_t depth_ = 0;
};

}  // namespace

void parse_json(ByteStream& bytes, const std::filesystem::path& file, JsonHandler& handler) {
  RepairedText text(bytes, file);
  std::istream stream(&text);
  Relay relay(text, handler);
  Json::sax_parse(stream, &relay);
}

}  // namespace nccltap::importers
