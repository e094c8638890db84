#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

// OpenTelemetry's ExportTraceServiceRequest, which is also its TracesData.
namespace nccltap::otlp {

enum class Encoding : std::uint8_t { protobuf, json };

// Texts may hold any bytes: encoding makes them UTF-8, and cuts very long ones.
struct Attribute {
  std::string key;
  std::variant<std::string, std::int64_t, double, bool> value;
};
using Attributes = std::vector<Attribute>;

struct Span {
  std::array<std::uint64_t, 2> trace_id{};
  std::uint64_t id = 0;
  std::string name;
  std::int64_t start_ns = 0;
  std::int64_t end_ns = 0;
  std::optional<std::string> error;
  Attributes attributes;
};

// Gathers spans into one request.
class Batch {
 public:
  explicit Batch(Encoding encoding) : encoding_(encoding) {}

  // `resource` says where the span comes from, and must stay in its place until take().
  void add(const Attributes& resource, const Span& span);

  [[nodiscard]] std::size_t spans() const { return spans_; }
  // No less than the request's size.
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  // Gives the request, and begins the next. JSON is one line.
  [[nodiscard]] std::string take();

 private:
  // One resource and its spans, both encoded.
  struct Part {
    std::string resource;
    std::string spans;
  };

  Encoding encoding_;
  std::vector<Part> parts_;
  std::map<const Attributes*, std::size_t> part_of_;
  std::size_t spans_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace nccltap::otlp
