#include "exporters/otlp/encoding.h"

#include <fmt/core.h>

#include <protozero/pbf_builder.hpp>
#include <string_view>

#include "exporters/text.h"
#include "model/utf8.h"
#include "model/vocabulary.h"

namespace nccltap::otlp {
namespace {

using protozero::pbf_builder;
using protozero::pbf_tag_type;

// The numbers of trace.proto, resource.proto and common.proto.
enum class RequestField : pbf_tag_type { resource_spans = 1 };
enum class ResourceSpansField : pbf_tag_type { resource = 1, scope_spans = 2 };
enum class ResourceField : pbf_tag_type { attributes = 1 };
enum class ScopeSpansField : pbf_tag_type { scope = 1, spans = 2 };
enum class ScopeField : pbf_tag_type { name = 1, version = 2 };
enum class SpanField : pbf_tag_type {
  trace_id = 1,
  span_id = 2,
  name = 5,
  kind = 6,
  start_time_unix_nano = 7,
  end_time_unix_nano = 8,
  attributes = 9,
  status = 15,
};
enum class StatusField : pbf_tag_type { message = 2, code = 3 };
enum class KeyValueField : pbf_tag_type { key = 1, value = 2 };
enum class ValueField : pbf_tag_type { text = 1, boolean = 2, integer = 3, real = 4 };

constexpr int kInternalSpan = 1;
constexpr int kErrorStatus = 2;
constexpr const char* kScopeName = "nccltap";
// So that no one span can outgrow a request.
constexpr std::size_t kLongestText = 4096;
// What surrounds a resource and its spans, generously.
constexpr std::size_t kPartOverhead = 160;

std::string protobuf_text(std::string_view text) {
  return valid_utf8(text.substr(0, kLongestText));
}

std::string json_text(std::string_view text) {
  return json_string(text.substr(0, kLongestText));
}

std::string big_endian(std::uint64_t word) {
  std::string bytes;
  for (int shift = 56; shift >= 0; shift -= 8) {
    bytes += static_cast<char>(word >> shift);
  }
  return bytes;
}

template <typename Field>
void add_attributes(pbf_builder<Field>& message, const Attributes& attributes) {
  for (const Attribute& attribute : attributes) {
    pbf_builder<KeyValueField> pair(message, Field::attributes);
    pair.add_string(KeyValueField::key, protobuf_text(attribute.key));
    pbf_builder<ValueField> value(pair, KeyValueField::value);
    if (const auto* text = std::get_if<std::string>(&attribute.value)) {
      value.add_string(ValueField::text, protobuf_text(*text));
    } else if (const auto* integer = std::get_if<std::int64_t>(&attribute.value)) {
      value.add_int64(ValueField::integer, *integer);
    } else if (const auto* real = std::get_if<double>(&attribute.value)) {
      value.add_double(ValueField::real, *real);
    } else {
      value.add_bool(ValueField::boolean, std::get<bool>(attribute.value));
    }
  }
}

std::string protobuf_resource(const Attributes& attributes) {
  std::string bytes;
  pbf_builder<ResourceField> resource(bytes);
  add_attributes(resource, attributes);
  return bytes;
}

void append_protobuf_span(const Span& span, std::string& spans) {
  pbf_builder<ScopeSpansField> scope_spans(spans);
  pbf_builder<SpanField> message(scope_spans, ScopeSpansField::spans);
  message.add_bytes(SpanField::trace_id,
                    big_endian(span.trace_id[0]) + big_endian(span.trace_id[1]));
  message.add_bytes(SpanField::span_id, big_endian(span.id));
  message.add_string(SpanField::name, protobuf_text(span.name));
  message.add_enum(SpanField::kind, kInternalSpan);
  message.add_fixed64(SpanField::start_time_unix_nano, span.start_ns);
  message.add_fixed64(SpanField::end_time_unix_nano, span.end_ns);
  add_attributes(message, span.attributes);
  if (span.error) {
    pbf_builder<StatusField> status(message, SpanField::status);
    status.add_string(StatusField::message, protobuf_text(*span.error));
    status.add_enum(StatusField::code, kErrorStatus);
  }
}

void append_protobuf_part(const std::string& resource, const std::string& spans,
                          std::string& request) {
  std::string scope_field;
  {
    pbf_builder<ScopeSpansField> scope_spans(scope_field);
    pbf_builder<ScopeField> scope(scope_spans, ScopeSpansField::scope);
    scope.add_string(ScopeField::name, kScopeName);
    scope.add_string(ScopeField::version, std::string(version()));
  }
  pbf_builder<RequestField> message(request);
  pbf_builder<ResourceSpansField> part(message, RequestField::resource_spans);
  part.add_message(ResourceSpansField::resource, resource);
  part.add_message(ResourceSpansField::scope_spans, scope_field + spans);
}

// OTLP's JSON spells 64-bit integers as texts, and ids in hex.
std::string json_value(const Attribute& attribute) {
  if (const auto* text = std::get_if<std::string>(&attribute.value)) {
    return R"("stringValue":)" + json_text(*text);
  }
  if (const auto* integer = std::get_if<std::int64_t>(&attribute.value)) {
    return fmt::format(R"("intValue":"{}")", *integer);
  }
  if (const auto* real = std::get_if<double>(&attribute.value)) {
    return fmt::format(R"("doubleValue":{})", *real);
  }
  return fmt::format(R"("boolValue":{})", std::get<bool>(attribute.value));
}

std::string json_attributes(const Attributes& attributes) {
  std::string list;
  for (const Attribute& attribute : attributes) {
    list += fmt::format(R"({}{{"key":{},"value":{{{}}}}})", list.empty() ? "" : ",",
                        json_text(attribute.key), json_value(attribute));
  }
  return R"("attributes":[)" + list + ']';
}

void append_json_span(const Span& span, std::string& spans) {
  spans += spans.empty() ? "{" : ",{";
  spans +=
      fmt::format(R"("traceId":"{:016x}{:016x}","spanId":"{:016x}","name":{},"kind":{},)",
                  span.trace_id[0], span.trace_id[1], span.id, json_text(span.name), kInternalSpan);
  spans += fmt::format(R"("startTimeUnixNano":"{}","endTimeUnixNano":"{}",{})", span.start_ns,
                       span.end_ns, json_attributes(span.attributes));
  if (span.error) {
    spans += fmt::format(R"(,"status":{{"message":{},"code":{}}})", json_text(*span.error),
                         kErrorStatus);
  }
  spans += '}';
}

void append_json_part(const std::string& resource, const std::string& spans, std::string& parts) {
  const std::string scope = fmt::format(R"({{"name":"{}","version":"{}"}})", kScopeName, version());
  parts += fmt::format(R"({}{{"resource":{{{}}},"scopeSpans":[{{"scope":{},"spans":[{}]}}]}})",
                       parts.empty() ? "" : ",", resource, scope, spans);
}

}  // namespace

void Batch::add(const Attributes& resource, const Span& span) {
  const bool is_json = encoding_ == Encoding::json;
  const auto [place, is_new] = part_of_.try_emplace(&resource, parts_.size());
  if (is_new) {
    parts_.push_back({is_json ? json_attributes(resource) : protobuf_resource(resource)});
    bytes_ += parts_.back().resource.size() + kPartOverhead;
  }
  std::string& spans = parts_[place->second].spans;
  const std::size_t size_before = spans.size();
  (is_json ? append_json_span : append_protobuf_span)(span, spans);
  bytes_ += spans.size() - size_before;
  ++spans_;
}

std::string Batch::take() {
  const bool is_json = encoding_ == Encoding::json;
  std::string request;
  request.reserve(bytes_);
  for (const Part& part : parts_) {
    (is_json ? append_json_part : append_protobuf_part)(part.resource, part.spans, request);
  }
  *this = Batch(encoding_);
  return is_json ? R"({"resourceSpans":[)" + request + "]}" : request;
}

}  // namespace nccltap::otlp
