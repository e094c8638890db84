#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/otlp/http_client.h"
#include "cli/otlp/settings.h"

// How OTLP's protocols wrap a request, and what their answers mean.
namespace nccltap::cli::sending {

[[nodiscard]] std::vector<std::string> request_headers(const Endpoint& endpoint);
[[nodiscard]] std::string request_body(const Endpoint& endpoint, const std::string& batch);

struct Verdict {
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

[[nodiscard]] Verdict verdict_on(const Response& response, Protocol protocol);

}  // namespace nccltap::cli::sending
