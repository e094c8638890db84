#include "exporters/otlp/messages.h"

#include <fmt/core.h>
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <protozero/pbf_reader.hpp>
#include <stdexcept>
#include <string_view>

#include "importers/bytes/decoders.h"
#include "importers/bytes/plain_data.h"
#include "importers/bytes/text.h"
#include "model/numbers.h"
#include "model/row.h"

namespace nccltap::sending {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;
using ReplyKind = Reply::Kind;

constexpr std::string_view kPortAdvice =
    "Collectors usually take gRPC on port 4317 and HTTP on 4318: check the URL and --protocol.";
constexpr std::string_view kSizeAdvice =
    "If the request was too large, lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE.";
constexpr std::string_view kAccessAdvice = "Credentials go in OTEL_EXPORTER_OTLP_HEADERS.";
constexpr const char* kAnswer = "the answer";
constexpr std::size_t kLongestQuote = 300;
// A byte that says whether it is compressed, and four of length.
constexpr std::size_t kGrpcPrefix = 5;

struct GrpcCode {
  std::string_view name;
  ReplyKind outcome = ReplyKind::refused;
  std::string_view advice;
};

// By number.
constexpr std::array<GrpcCode, 17> kGrpcCodes{{
    {"OK", ReplyKind::accepted},
    {"CANCELLED", ReplyKind::may_retry},
    {"UNKNOWN"},
    {"INVALID_ARGUMENT"},
    {"DEADLINE_EXCEEDED", ReplyKind::may_retry},
    {"NOT_FOUND"},
    {"ALREADY_EXISTS"},
    {"PERMISSION_DENIED", ReplyKind::refused, kAccessAdvice},
    {"RESOURCE_EXHAUSTED", ReplyKind::refused, kSizeAdvice},
    {"FAILED_PRECONDITION"},
    {"ABORTED", ReplyKind::may_retry},
    {"OUT_OF_RANGE", ReplyKind::may_retry},
    {"UNIMPLEMENTED", ReplyKind::refused, kPortAdvice},
    {"INTERNAL"},
    {"UNAVAILABLE", ReplyKind::may_retry},
    {"DATA_LOSS", ReplyKind::may_retry},
    {"UNAUTHENTICATED", ReplyKind::refused, kAccessAdvice},
}};

std::string gzipped(const std::string& plain) {
  constexpr int kGzipWindow = MAX_WBITS + 16;
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kGzipWindow, MAX_MEM_LEVEL,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  // With this much room, one call does it all.
  std::string packed(deflateBound(&stream, plain.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(plain.data());
  stream.avail_in = static_cast<uInt>(plain.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  const int result = deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  if (result != Z_STREAM_END) {
    throw std::runtime_error("a request could not be compressed");
  }
  return packed;
}

class TextStream final : public importers::ByteStream {
 public:
  explicit TextStream(std::string_view text) : rest_(text) {}

  std::size_t read(std::span<char> buffer) override {
    const std::size_t count = rest_.copy(buffer.data(), buffer.size());
    rest_.remove_prefix(count);
    return count;
  }

 private:
  std::string_view rest_;
};

// With or without padding.
std::string from_base64(std::string_view text) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  std::size_t bits = 0;
  int held = 0;
  for (const char digit : text.substr(0, text.find_first_not_of(kDigits))) {
    bits = (bits << 6) | kDigits.find(digit);
    held += 6;
    if (held >= 8) {
      held -= 8;
      bytes += static_cast<char>(bits >> held);
    }
  }
  return bytes;
}

// These give a missing field's default, and throw protozero::exception for a broken message.
std::string bytes_field(const std::string& message, protozero::pbf_tag_type field) {
  pbf_reader reader(message);
  return reader.next(field, pbf_wire_type::length_delimited) ? reader.get_bytes() : "";
}

std::int64_t integer_field(const std::string& message, protozero::pbf_tag_type field) {
  pbf_reader reader(message);
  return reader.next(field, pbf_wire_type::varint) ? reader.get_int64() : 0;
}

// The RetryInfo among a google.rpc.Status's details.
std::optional<std::chrono::milliseconds> retry_delay_in(const std::string& status) {
  constexpr protozero::pbf_tag_type kDetails = 3;
  constexpr std::int64_t kLongestSeconds = 1'000'000'000;
  try {
    for (pbf_reader reader(status); reader.next(kDetails, pbf_wire_type::length_delimited);) {
      const std::string detail = reader.get_bytes();
      if (bytes_field(detail, 1).ends_with("/google.rpc.RetryInfo")) {
        const std::string delay = bytes_field(bytes_field(detail, 2), 1);
        const auto seconds = std::clamp<std::int64_t>(integer_field(delay, 1), 0, kLongestSeconds);
        const auto nanoseconds = std::clamp<std::int64_t>(integer_field(delay, 2), 0, kSecond);
        return std::chrono::ceil<std::chrono::milliseconds>(std::chrono::seconds(seconds) +
                                                            std::chrono::nanoseconds(nanoseconds));
      }
    }
  } catch (const protozero::exception&) {
    // The status code still says what to do.
  }
  return std::nullopt;
}

Reply refusal(std::string message, std::string_view advice = {}) {
  return {.kind = ReplyKind::refused, .message = std::move(message), .advice = std::string(advice)};
}

Reply protobuf_acceptance(const std::string& body) {
  const std::string partial_success = bytes_field(body, 1);
  return {.message = bytes_field(partial_success, 2),
          .rejected_spans = integer_field(partial_success, 1)};
}

importers::PlainData json_of(const std::string& body) {
  TextStream stream(body);
  return importers::read_json_data(stream, kAnswer);
}

Reply json_acceptance(const std::string& body) {
  const importers::PlainData json = json_of(body);
  const auto partial_success = json.find(json.root, "partialSuccess");
  return {.message = std::string(json.text(json.find(partial_success, "errorMessage"))),
          .rejected_spans = json.integer(json.find(partial_success, "rejectedSpans")).value_or(0)};
}

bool has_type(const Response& response, std::string_view type) {
  return response.header("content-type").starts_with(type);
}

Reply http_acceptance(const Response& response) {
  // A viewer's own port answers any path with its page.
  if (has_type(response, "text/html") && !response.body.empty()) {
    return refusal("it answers with a web page, and not as a collector", kPortAdvice);
  }
  if (response.body.empty() || has_type(response, "text/plain")) {
    return {};
  }
  return has_type(response, "application/json") ? json_acceptance(response.body)
                                                : protobuf_acceptance(response.body);
}

// The message of the google.rpc.Status in the body, or a proxy's plain text.
std::string explanation_in(const Response& response) {
  try {
    if (has_type(response, "application/x-protobuf")) {
      return bytes_field(response.body, 2);
    }
    if (has_type(response, "application/json")) {
      const importers::PlainData json = json_of(response.body);
      const std::string_view message = json.text(json.find(json.root, "message"));
      return message.empty() ? response.body : std::string(message);
    }
  } catch (const std::exception&) {
    // The status code must do.
  }
  return has_type(response, "text/plain") ? response.body : "";
}

std::string explained(std::string code, std::string_view explanation) {
  explanation = importers::trimmed(explanation).substr(0, kLongestQuote);
  return explanation.empty() ? code : code.append(", ").append(explanation);
}

Reply http_failure(const Response& response) {
  const long status = response.status;
  Reply reply = refusal(explained(fmt::format("HTTP {}", status), explanation_in(response)));
  if (status == 429 || status == 502 || status == 503 || status == 504) {
    reply.kind = ReplyKind::may_retry;
    reply.delay = response.retry_after;
  } else if (status == 401 || status == 403) {
    reply.advice = kAccessAdvice;
  } else if (status == 413) {
    reply.advice = kSizeAdvice;
  } else if (status == 404 || status == 405 || status == 415) {
    reply.advice = kPortAdvice;
  } else if (const std::string_view location = response.header("location"); !location.empty()) {
    reply.advice = fmt::format("It redirects to {}: give that as the endpoint.", location);
  }
  return reply;
}

Reply grpc_acceptance(const std::string& frame) {
  std::string message = frame.substr(std::min(frame.size(), kGrpcPrefix));
  // A server may answer a compressed request in kind.
  if (!message.empty() && frame.front() != 0) {
    const auto plain = importers::unpack_gzip(std::make_unique<TextStream>(message), kAnswer);
    message = importers::read_up_to(*plain, kLargestResponse + 1);
  }
  return message.size() > kLargestResponse ? refusal("its answer is larger than 4 MiB")
                                           : protobuf_acceptance(message);
}

Reply grpc_reply(const Response& response, std::size_t number) {
  const GrpcCode code = number < kGrpcCodes.size() ? kGrpcCodes.at(number) : GrpcCode{"UNKNOWN"};
  if (code.outcome == ReplyKind::accepted) {
    return grpc_acceptance(response.body);
  }
  const std::string message = explained(fmt::format("gRPC status {}", code.name),
                                        percent_decoded(response.header("grpc-message")));
  const auto delay = retry_delay_in(from_base64(response.header("grpc-status-details-bin")));
  if (code.outcome == ReplyKind::may_retry || (code.name == "RESOURCE_EXHAUSTED" && delay)) {
    return {.kind = ReplyKind::may_retry, .message = message, .delay = delay};
  }
  return refusal(message, code.advice);
}

Reply unguarded_reply_on(const Response& response, Protocol protocol) {
  const auto grpc_status = parse_integer<std::size_t>(response.header("grpc-status"));
  // A server that refuses before it has read the whole request also breaks off the upload.
  const bool has_refused = grpc_status.value_or(0) != 0 || response.status >= 400;
  if (!response.failure.empty() && !has_refused) {
    return {.kind = response.failure_may_pass ? ReplyKind::may_retry : ReplyKind::refused,
            .message = response.failure,
            .advice = std::string(response.reached_server
                                      ? kPortAdvice
                                      : "Is a collector running there? -o writes a file instead.")};
  }
  if (protocol == Protocol::grpc && grpc_status) {
    return grpc_reply(response, *grpc_status);
  }
  if (response.status / 100 != 2) {
    return http_failure(response);
  }
  if (protocol == Protocol::grpc) {
    return refusal("it does not answer in gRPC", kPortAdvice);
  }
  return grpc_status ? refusal("it answers in gRPC", kPortAdvice) : http_acceptance(response);
}

}  // namespace

std::vector<std::string> request_headers(const CollectorAddress& endpoint) {
  const bool is_grpc = endpoint.protocol == Protocol::grpc;
  std::vector<std::string> lines;
  if (is_grpc) {
    lines = {"content-type: application/grpc", "te: trailers"};
  } else if (endpoint.protocol == Protocol::http_json) {
    lines = {"content-type: application/json"};
  } else {
    lines = {"content-type: application/x-protobuf"};
  }
  if (endpoint.gzip) {
    lines.emplace_back(is_grpc ? "grpc-encoding: gzip" : "content-encoding: gzip");
  }
  for (const auto& [name, value] : endpoint.headers) {
    // To libcurl, a colon with nothing after it removes a header.
    lines.push_back(value.empty() ? name + ';' : fmt::format("{}: {}", name, value));
  }
  return lines;
}

std::string request_body(const CollectorAddress& endpoint, const std::string& batch) {
  const std::string message = endpoint.gzip ? gzipped(batch) : batch;
  std::string prefix;
  if (endpoint.protocol == Protocol::grpc) {
    prefix += endpoint.gzip ? '\1' : '\0';
    for (int shift = 24; shift >= 0; shift -= 8) {
      prefix += static_cast<char>(message.size() >> shift);
    }
  }
  return prefix + message;
}

Reply reply_on(const Response& response, Protocol protocol) {
  constexpr const char* kUnreadable = "its answer is not OTLP, so it may not have kept the spans";
  try {
    return unguarded_reply_on(response, protocol);
  } catch (const protozero::exception&) {
    return refusal(kUnreadable, kPortAdvice);
  } catch (const InputError&) {
    return refusal(kUnreadable, kPortAdvice);
  }
}

}  // namespace nccltap::sending
