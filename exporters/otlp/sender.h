#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "exporters/otlp/http_client.h"
#include "exporters/otlp/messages.h"
#include "exporters/otlp/settings.h"

namespace nccltap::sending {

// Sends batches one after another, and retries as OTLP says. Its errors are std::runtime_error.
class Sender {
 public:
  explicit Sender(CollectorAddress endpoint);

  // Throws if the batch is refused, or not accepted in time.
  void send(const std::string& batch, std::size_t spans);
  // Says what was sent. Throws if the collector rejected some spans.
  void finish() const;

 private:
  void note_acceptance(const Reply& reply, std::size_t spans);
  [[noreturn]] void give_up(const Reply& reply, const std::string& details) const;

  CollectorAddress endpoint_;
  HttpClient client_;
  std::vector<std::string> headers_;
  std::int64_t accepted_ = 0;
  std::int64_t rejected_ = 0;
  // The collector's first few different remarks on batches that it accepted.
  std::vector<std::string> remarks_;
  bool has_told_of_retrying_ = false;
};

}  // namespace nccltap::sending
