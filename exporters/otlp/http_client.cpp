#include "exporters/otlp/http_client.h"

#include <curl/curl.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <ctime>
#include <stdexcept>

#include "importers/bytes/text.h"
#include "model/numbers.h"
#include "model/vocabulary.h"

namespace nccltap::sending {
namespace {

constexpr std::array kLibraryNames{"libcurl.so.4", "libcurl-gnutls.so.4"};
// 7.88 fails the second request on an HTTP/2 connection that began without TLS.
constexpr unsigned kFirstToReuseCleartextHttp2 = 0x08'01'00;

// The library stays loaded: TLS libraries leave handlers for exit.
struct Curl {
  explicit Curl(void* opened) : library(opened) {}

  template <typename Function>
  Function* find(const char* name) const {
    void* const address = ::dlsym(library, name);
    if (address == nullptr) {
      throw std::runtime_error(std::string("this system's libcurl has no ") + name);
    }
    return reinterpret_cast<Function*>(address);
  }

  void* library;
  // NOLINTBEGIN(bugprone-macro-parentheses)
#define NCCLTAP_CURL_FUNCTION(name) \
  std::add_pointer_t<decltype(curl_##name)> name = find<decltype(curl_##name)>("curl_" #name)
  NCCLTAP_CURL_FUNCTION(version_info);
  NCCLTAP_CURL_FUNCTION(easy_init);
  NCCLTAP_CURL_FUNCTION(easy_cleanup);
  NCCLTAP_CURL_FUNCTION(easy_setopt);
  NCCLTAP_CURL_FUNCTION(easy_perform);
  NCCLTAP_CURL_FUNCTION(easy_getinfo);
  NCCLTAP_CURL_FUNCTION(easy_strerror);
  NCCLTAP_CURL_FUNCTION(slist_append);
  NCCLTAP_CURL_FUNCTION(slist_free_all);
  NCCLTAP_CURL_FUNCTION(getdate);
  // NOLINTEND(bugprone-macro-parentheses)
#undef NCCLTAP_CURL_FUNCTION
};

bool has_http2(void* library) {
  const auto version_info =
      reinterpret_cast<decltype(&curl_version_info)>(::dlsym(library, "curl_version_info"));
  return version_info != nullptr &&
         (version_info(CURLVERSION_NOW)->features & CURL_VERSION_HTTP2) != 0;
}

void* open_curl(bool needs_http2) {
  std::string reasons;
  bool found_one = false;
  for (const char* name : kLibraryNames) {
    void* const library = ::dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) {
      reasons.append("\n").append(::dlerror());
    } else if (!needs_http2 || has_http2(library)) {
      return library;
    }
    found_one = found_one || library != nullptr;
  }
  if (found_one) {
    throw std::runtime_error(
        "gRPC needs HTTP/2, which this system's libcurl lacks: "
        "use --protocol http/protobuf, usually on port 4318");
  }
  throw std::runtime_error(
      "sending needs libcurl: install it (libcurl4 on Debian and Ubuntu, libcurl on Red Hat), "
      "or write a file with -o" +
      reasons);
}

std::size_t take_body(char* data, std::size_t /*one*/, std::size_t size, void* target) {
  std::string& body = static_cast<Response*>(target)->body;
  if (body.size() + size > kLargestResponse) {
    return 0;
  }
  body.append(data, size);
  return size;
}

std::size_t take_header(char* data, std::size_t /*one*/, std::size_t size, void* target) {
  const std::string_view line(data, size);
  const std::size_t colon = line.find(':');
  if (colon != std::string_view::npos) {
    std::string name(line.substr(0, colon));
    std::ranges::transform(name, name.begin(), [](unsigned char letter) {
      return static_cast<char>(std::tolower(letter));
    });
    static_cast<Response*>(target)->headers[name] = importers::trimmed(line.substr(colon + 1));
  }
  return size;
}

bool is_one_of(CURLcode code, std::initializer_list<CURLcode> codes) {
  return std::ranges::find(codes, code) != codes.end();
}

void note_failure(CURLcode code, const char* description, Response& response) {
  response.failure = code == CURLE_WRITE_ERROR ? "its answer is larger than 4 MiB" : description;
  response.reached_server = !is_one_of(
      code, {CURLE_COULDNT_RESOLVE_PROXY, CURLE_COULDNT_RESOLVE_HOST, CURLE_COULDNT_CONNECT});
  response.failure_may_pass =
      !response.reached_server ||
      is_one_of(code, {CURLE_OPERATION_TIMEDOUT, CURLE_SEND_ERROR, CURLE_RECV_ERROR,
                       CURLE_GOT_NOTHING, CURLE_PARTIAL_FILE, CURLE_HTTP2, CURLE_HTTP2_STREAM});
}

}  // namespace

struct HttpClient::State {
  explicit State(bool needs_http2)
      : curl(open_curl(needs_http2)), handle(curl.easy_init(), curl.easy_cleanup) {
    if (!handle) {
      throw std::runtime_error("libcurl could not be started");
    }
  }

  template <typename Value>
  void set(CURLoption option, Value value) const {
    if (const CURLcode code = curl.easy_setopt(handle.get(), option, value); code != CURLE_OK) {
      throw std::runtime_error("libcurl refuses its option " + std::to_string(option) + ": " +
                               curl.easy_strerror(code));
    }
  }

  void set_unless_empty(CURLoption option, const std::string& text) const {
    if (!text.empty()) {
      set(option, text.c_str());
    }
  }

  // It is seconds, or a date.
  [[nodiscard]] std::optional<std::chrono::seconds> delay_of(const std::string& retry_after) const {
    if (const auto seconds = parse_integer<std::uint32_t>(retry_after)) {
      return std::chrono::seconds(*seconds);
    }
    const std::time_t date = curl.getdate(retry_after.c_str(), nullptr);
    return date < 0 ? std::nullopt : std::optional(std::chrono::seconds(date - std::time(nullptr)));
  }

  Curl curl;
  std::array<char, CURL_ERROR_SIZE> error{};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle;
};

HttpClient::HttpClient(const CollectorAddress& endpoint)
    : state_(std::make_unique<State>(endpoint.protocol == Protocol::grpc)) {
  State& state = *state_;
  state.set(CURLOPT_URL, endpoint.url.c_str());
  state.set(CURLOPT_USERAGENT, ("nccltap/" + std::string(version())).c_str());
  state.set(CURLOPT_ERRORBUFFER, state.error.data());
  state.set(CURLOPT_WRITEFUNCTION, take_body);
  state.set(CURLOPT_HEADERFUNCTION, take_header);
  state.set_unless_empty(CURLOPT_CAINFO, endpoint.certificate);
  state.set_unless_empty(CURLOPT_SSLCERT, endpoint.client_certificate);
  state.set_unless_empty(CURLOPT_SSLKEY, endpoint.client_key);
  // To a cluster's web proxy, localhost is another machine.
  if (endpoint.is_loopback) {
    state.set(CURLOPT_PROXY, "");
  }
  if (endpoint.protocol != Protocol::grpc) {
    return;
  }
  state.set(CURLOPT_HTTPPROXYTUNNEL, 1L);
  state.set(CURLOPT_HTTP_VERSION, endpoint.is_secure ? long{CURL_HTTP_VERSION_2TLS}
                                                     : long{CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE});
  const unsigned release = state.curl.version_info(CURLVERSION_NOW)->version_num;
  if (!endpoint.is_secure && release < kFirstToReuseCleartextHttp2) {
    state.set(CURLOPT_FORBID_REUSE, 1L);
  }
}

HttpClient::~HttpClient() = default;

Response HttpClient::post(std::string_view body, const std::vector<std::string>& headers,
                          std::chrono::milliseconds timeout) {
  State& state = *state_;
  // Without the empty Expect, libcurl asks leave to send a large body, and waits for it.
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> lines(
      state.curl.slist_append(nullptr, "Expect:"), state.curl.slist_free_all);
  for (const std::string& line : headers) {
    if (!lines || state.curl.slist_append(lines.get(), line.c_str()) == nullptr) {
      throw std::bad_alloc();
    }
  }
  Response response;
  state.set(CURLOPT_HTTPHEADER, lines.get());
  state.set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): its size is set above.
  state.set(CURLOPT_POSTFIELDS, body.data());
  state.set(CURLOPT_TIMEOUT_MS, std::max<long>(timeout.count(), 1));
  state.set(CURLOPT_WRITEDATA, &response);
  state.set(CURLOPT_HEADERDATA, &response);
  state.error.front() = '\0';

  if (const CURLcode code = state.curl.easy_perform(state.handle.get()); code != CURLE_OK) {
    const bool has_details = state.error.front() != '\0';
    note_failure(code, has_details ? state.error.data() : state.curl.easy_strerror(code), response);
  }
  state.curl.easy_getinfo(state.handle.get(), CURLINFO_RESPONSE_CODE, &response.status);
  response.retry_after = state.delay_of(std::string(response.header("retry-after")));
  return response;
}

}  // namespace nccltap::sending
