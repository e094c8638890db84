#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "exporters/otlp/settings.h"

namespace nccltap::sending {

// OTLP's limit, which also holds after unpacking.
inline constexpr std::size_t kLargestResponse = std::size_t{4} << 20;

struct Response {
  // Why there is no whole response. Empty if there is one.
  std::string failure;
  bool failure_may_pass = false;
  bool reached_server = true;

  long status = 0;
  // Trailers too. Names are in lower case.
  std::map<std::string, std::string> headers;
  std::optional<std::chrono::seconds> retry_after;
  std::string body;

  [[nodiscard]] std::string_view header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::string_view() : found->second;
  }
};

// Posts to one endpoint through libcurl, which is loaded only now.
class HttpClient {
 public:
  // Throws std::runtime_error if there is no libcurl that will do.
  explicit HttpClient(const CollectorAddress& endpoint);
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;
  ~HttpClient();

  // `headers` are lines like `name: value`.
  [[nodiscard]] Response post(std::string_view body, const std::vector<std::string>& headers,
                              std::chrono::milliseconds timeout);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace nccltap::sending
