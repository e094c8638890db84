#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "exporters/otlp/encoding.h"

// The flags and OpenTelemetry's variables. What is not valid is a UsageError that names it.
namespace nccltap::sending {

enum class Protocol : std::uint8_t { grpc, http_protobuf, http_json };

[[nodiscard]] Protocol protocol_called(std::string_view name);
[[nodiscard]] std::string_view name_of(Protocol protocol);
[[nodiscard]] bool is_url(std::string_view text);
// Leaves a `%` without two hex digits as it is.
[[nodiscard]] std::string percent_decoded(std::string_view text);

// Where and how to send.
struct CollectorAddress {
  // Of the request itself, with its path.
  std::string url;
  // For messages: without a password or a query.
  std::string shown;
  Protocol protocol = Protocol::http_protobuf;
  bool is_secure = false;
  bool is_loopback = false;
  bool gzip = false;
  std::vector<std::pair<std::string, std::string>> headers;
  // For one batch, with all of its retries.
  std::chrono::milliseconds timeout{};
  // PEM files. Empty if not given.
  std::string certificate;
  std::string client_certificate;
  std::string client_key;
};

// The flags, where given, come before the variables.
[[nodiscard]] CollectorAddress endpoint_from(const std::string& url_flag,
                                             std::optional<Protocol> protocol_flag);

[[nodiscard]] std::size_t spans_per_batch();
[[nodiscard]] otlp::Attributes resource_from_user();

}  // namespace nccltap::sending
