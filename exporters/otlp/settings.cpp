#include "exporters/otlp/settings.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <limits>

#include "console/errors.h"
#include "console/values.h"
#include "importers/bytes/text.h"
#include "model/numbers.h"
#include "model/vocabulary.h"

namespace nccltap::sending {
namespace {

using importers::trimmed;
using Pairs = std::vector<std::pair<std::string, std::string>>;

constexpr std::array<std::string_view, 3> kProtocolNames{"grpc", "http/protobuf", "http/json"};
constexpr std::string_view kHttpPath = "/v1/traces";
constexpr std::string_view kGrpcPath =
    "/opentelemetry.proto.collector.trace.v1.TraceService/Export";
constexpr int kDefaultTimeoutMs = 10'000;
constexpr int kDefaultBatchSpans = 512;

// An empty value is the same as none.
struct Variable {
  std::string name;
  std::string value;

  // Gives parse(value), and puts our name before its complaint.
  template <typename Parse>
  [[nodiscard]] auto as(const Parse& parse) const {
    try {
      return parse(value);
    } catch (const UsageError& error) {
      throw UsageError(name + ": " + error.what());
    }
  }

  [[nodiscard]] bool chooses(std::string_view yes, std::string_view no) const {
    return !value.empty() && as([&](std::string_view text) {
                               return one_of(text, {yes, no});
                             }) == yes;
  }
};

Variable variable(const std::string& name) {
  const char* const value = std::getenv(name.c_str());
  return {name, std::string(trimmed(value != nullptr ? value : ""))};
}

// The one for traces, or else the one for all signals.
Variable exporter_variable(const std::string& option) {
  const Variable for_traces = variable("OTEL_EXPORTER_OTLP_TRACES_" + option);
  return for_traces.value.empty() ? variable("OTEL_EXPORTER_OTLP_" + option) : for_traces;
}

// The values may be secrets, so no message repeats them.
Pairs pairs_of(std::string_view text) {
  Pairs pairs;
  for (const std::string& item : split_at_commas(text)) {
    if (trimmed(item).empty()) {
      continue;
    }
    const std::size_t equals = item.find('=');
    const std::string key = percent_decoded(trimmed(item.substr(0, equals)));
    if (equals == std::string::npos || key.empty()) {
      throw UsageError("expected key=value pairs, separated by commas");
    }
    pairs.emplace_back(key, percent_decoded(trimmed(item.substr(equals + 1))));
  }
  return pairs;
}

Pairs headers_of(std::string_view text) {
  const auto suits_name = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("!#$%&'*+-.^_`|~").find(static_cast<char>(letter)) != std::string::npos;
  };
  const auto suits_value = [](unsigned char letter) { return std::iscntrl(letter) == 0; };
  Pairs headers = pairs_of(text);
  for (const auto& [name, value] : headers) {
    if (!std::ranges::all_of(name, suits_name) || !std::ranges::all_of(value, suits_value)) {
      throw UsageError("a header has a character that HTTP does not allow there");
    }
  }
  return headers;
}

std::chrono::milliseconds timeout_of(std::string_view text) {
  const std::optional<int> count = text.empty() ? kDefaultTimeoutMs : parse_integer<int>(text);
  if (!count || *count < 0) {
    throw UsageError(fmt::format("expected milliseconds, or 0 for no limit, not '{}'", text));
  }
  return std::chrono::milliseconds(*count == 0 ? std::numeric_limits<int>::max() : *count);
}

std::string readable_file(const std::string& path) {
  if (!path.empty() && ::access(path.c_str(), R_OK) != 0) {
    throw UsageError("cannot read " + path);
  }
  return path;
}

// SCHEME://USER@HOST:PORT/PATH?QUERY, where only the host must be there.
struct Url {
  std::string scheme;
  std::string user;
  std::string host_and_port;
  std::string path;
  std::string query;

  [[nodiscard]] bool is_loopback() const {
    const std::string host = host_and_port.substr(0, host_and_port.find(':'));
    const bool is_address = host.find_first_not_of("0123456789.") == std::string::npos;
    return host == "localhost" || (is_address && host.starts_with("127.")) ||
           host_and_port.starts_with("[::1]");
  }
};

Url url_of(std::string_view text) {
  const auto take_until = [&text](std::size_t end) {
    const std::string_view part = text.substr(0, end);
    text.remove_prefix(part.size());
    return std::string(part);
  };
  Url url;
  if (const std::size_t end = text.find("://"); end != std::string_view::npos) {
    url.scheme = one_of(take_until(end), {"http", "https"});
    take_until(std::string_view("://").size());
  }
  const std::size_t at = text.substr(0, text.find_first_of("/?#")).rfind('@');
  url.user = take_until(at == std::string_view::npos ? 0 : at + 1);
  url.host_and_port = take_until(text.find_first_of("/?#"));
  url.path = take_until(text.find_first_of("?#"));
  url.query = text;
  if (url.host_and_port.empty() || url.host_and_port.starts_with(':')) {
    throw UsageError("expected a URL with a host, such as http://collector:4318");
  }
  return url;
}

Protocol protocol_for(const Url& url, std::optional<Protocol> flag) {
  if (flag) {
    return *flag;
  }
  if (const Variable wanted = exporter_variable("PROTOCOL"); !wanted.value.empty()) {
    return wanted.as(protocol_called);
  }
  return url.host_and_port.ends_with(":4317") ? Protocol::grpc : Protocol::http_protobuf;
}

// Fills in what `given` leaves out. Only the variable for traces names the whole path.
void complete(Url& url, const Variable& given, Protocol protocol) {
  const bool is_grpc = protocol == Protocol::grpc;
  if (given.value.empty()) {
    url = {.scheme = "http", .host_and_port = is_grpc ? "localhost:4317" : "localhost:4318"};
  }
  if (url.scheme.empty() && !is_grpc) {
    throw UsageError(given.name + ": over HTTP, the URL must begin with http:// or https://");
  }
  if (url.scheme.empty()) {
    url.scheme = exporter_variable("INSECURE").chooses("true", "false") ? "http" : "https";
  }

  const bool is_whole = given.name == "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT" ||
                        (given.name == "--endpoint" && url.path.ends_with(kHttpPath));
  if (is_grpc) {
    url.path = kGrpcPath;
    url.query.clear();
  } else if (!is_whole) {
    url.path += kHttpPath.substr(url.path.ends_with('/') ? 1 : 0);
  }
}

}  // namespace

Protocol protocol_called(std::string_view name) {
  const std::string known = one_of(equal_ignoring_case(name, "http") ? kProtocolNames[1] : name,
                                   {kProtocolNames[0], kProtocolNames[1], kProtocolNames[2]});
  return static_cast<Protocol>(std::ranges::find(kProtocolNames, known) - kProtocolNames.begin());
}

std::string_view name_of(Protocol protocol) {
  return kProtocolNames.at(static_cast<std::size_t>(protocol));
}

bool is_url(std::string_view text) {
  return text.find("://") != std::string_view::npos;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    const bool may_be_escape = text.front() == '%' && text.size() >= 3;
    const std::optional<unsigned char> byte =
        may_be_escape ? parse_integer<unsigned char>(text.substr(1, 2), 16) : std::nullopt;
    decoded += byte ? static_cast<char>(*byte) : text.front();
    text.remove_prefix(byte ? 3 : 1);
  }
  return decoded;
}

CollectorAddress endpoint_from(const std::string& url_flag, std::optional<Protocol> protocol_flag) {
  const Variable given =
      url_flag.empty() ? exporter_variable("ENDPOINT") : Variable{"--endpoint", url_flag};
  Url url = given.value.empty() ? Url{} : given.as(url_of);
  const Protocol protocol = protocol_for(url, protocol_flag);
  complete(url, given, protocol);
  return {
      .url = url.scheme + "://" + url.user + url.host_and_port + url.path + url.query,
      .shown =
          url.scheme + "://" + url.host_and_port + (protocol == Protocol::grpc ? "" : url.path),
      .protocol = protocol,
      .is_secure = url.scheme == "https",
      .is_loopback = url.is_loopback(),
      .gzip = exporter_variable("COMPRESSION").chooses("gzip", "none"),
      .headers = exporter_variable("HEADERS").as(headers_of),
      .timeout = exporter_variable("TIMEOUT").as(timeout_of),
      .certificate = exporter_variable("CERTIFICATE").as(readable_file),
      .client_certificate = exporter_variable("CLIENT_CERTIFICATE").as(readable_file),
      .client_key = exporter_variable("CLIENT_KEY").as(readable_file),
  };
}

std::size_t spans_per_batch() {
  const Variable size = variable("OTEL_BSP_MAX_EXPORT_BATCH_SIZE");
  return size.value.empty() ? kDefaultBatchSpans : size.as(positive_number);
}

otlp::Attributes resource_from_user() {
  otlp::Attributes attributes;
  for (const auto& [key, value] : variable("OTEL_RESOURCE_ATTRIBUTES").as(pairs_of)) {
    attributes.push_back({key, value});
  }
  if (const Variable service = variable("OTEL_SERVICE_NAME"); !service.value.empty()) {
    attributes.push_back({"service.name", service.value});
  }
  return attributes;
}

}  // namespace nccltap::sending
