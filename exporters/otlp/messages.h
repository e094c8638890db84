#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "exporters/otlp/http_client.h"
#include "exporters/otlp/settings.h"

// How OTLP's protocols wrap a request, and what their answers mean.
namespace nccltap::sending {

[[nodiscard]] std::vector<std::string> request_headers(const CollectorAddress& endpoint);
[[nodiscard]] std::string request_body(const CollectorAddress& endpoint, const std::string& batch);

struct Reply {
  enum class Kind : std::uint8_t { accepted, may_retry, refused };

  Kind kind = Kind::accepted;
  // What went wrong; for an accepted request, the server's warning.
  std::string message;
  // Of an accepted request.
  std::int64_t rejected_spans = 0;
  // How long the server asks us to wait.
  std::optional<std::chrono::milliseconds> delay;
  // What the user can do about it.
  std::string advice;
};

[[nodiscard]] Reply reply_on(const Response& response, Protocol protocol);

}  // namespace nccltap::sending
