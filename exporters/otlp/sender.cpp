#include "exporters/otlp/sender.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <random>
#include <stdexcept>
#include <thread>
#include <utility>

#include "console/console.h"
#include "report/sentences/wording.h"

namespace nccltap::sending {
namespace {

using report::count_text;
using std::chrono::milliseconds;
using Clock = std::chrono::steady_clock;

constexpr milliseconds kFirstBackoff{200};
constexpr milliseconds kLongestBackoff{30'000};
constexpr std::size_t kMostRemarks = 5;

// Up to a quarter longer, so that many senders do not come back in step.
milliseconds with_jitter(milliseconds delay) {
  std::random_device chance;
  const auto share = std::uniform_int_distribution<int>(0, 25)(chance);
  return delay + (delay * share / 100);
}

std::string text_of(milliseconds time) {
  return report::duration_text(std::chrono::duration<double, std::nano>(time).count());
}

}  // namespace

Sender::Sender(CollectorAddress endpoint)
    : endpoint_(std::move(endpoint)), client_(endpoint_), headers_(request_headers(endpoint_)) {}

void Sender::send(const std::string& batch, std::size_t spans) {
  const std::string body = request_body(endpoint_, batch);
  const Clock::time_point deadline = Clock::now() + endpoint_.timeout;
  const auto time_left = [deadline] {
    return std::chrono::ceil<milliseconds>(deadline - Clock::now());
  };
  milliseconds backoff = kFirstBackoff;
  for (int attempts = 1;; ++attempts) {
    const Reply reply = reply_on(client_.post(body, headers_, time_left()), endpoint_.protocol);
    if (reply.kind == Reply::Kind::accepted) {
      note_acceptance(reply, spans);
      return;
    }
    if (reply.kind == Reply::Kind::refused) {
      give_up(reply, "");
    }
    const milliseconds pause = std::max(with_jitter(backoff), reply.delay.value_or(backoff));
    if (pause >= time_left()) {
      const std::string asked =
          reply.delay ? fmt::format("It asks for a pause of {}. ", text_of(*reply.delay)) : "";
      give_up(reply,
              fmt::format("\n{}Gave up after {}: OTEL_EXPORTER_OTLP_TIMEOUT allows a "
                          "batch {} ms.",
                          asked, count_text(attempts, "attempt"), endpoint_.timeout.count()));
    }
    if (!std::exchange(has_told_of_retrying_, true)) {
      tell(fmt::format("{}: {}; trying again", endpoint_.shown, reply.message));
    }
    std::this_thread::sleep_for(pause);
    backoff = std::min(2 * backoff, kLongestBackoff);
  }
}

// A partial success is never sent again: nothing says which spans it lacks.
void Sender::note_acceptance(const Reply& reply, std::size_t spans) {
  const auto count = static_cast<std::int64_t>(spans);
  const auto rejected = std::clamp<std::int64_t>(reply.rejected_spans, 0, count);
  rejected_ += rejected;
  accepted_ += count - rejected;
  const bool is_new = std::ranges::find(remarks_, reply.message) == remarks_.end();
  if (!reply.message.empty() && is_new && remarks_.size() < kMostRemarks) {
    remarks_.push_back(reply.message);
    tell("the collector says: " + reply.message);
  }
}

void Sender::give_up(const Reply& reply, const std::string& details) const {
  std::string text = fmt::format("cannot send to {} by {}: {}{}", endpoint_.shown,
                                 name_of(endpoint_.protocol), reply.message, details);
  if (!reply.advice.empty()) {
    text += '\n' + reply.advice;
  }
  if (accepted_ > 0) {
    text += fmt::format("\nIt had accepted {} before that.", count_text(accepted_, "span"));
  }
  throw std::runtime_error(text);
}

void Sender::finish() const {
  const std::string spans = count_text(accepted_ + rejected_, "span");
  if (rejected_ > 0) {
    throw std::runtime_error(
        fmt::format("{} rejected {} of {}", endpoint_.shown, rejected_, spans));
  }
  tell(fmt::format("sent {} to {} by {}", spans, endpoint_.shown, name_of(endpoint_.protocol)));
}

}  // namespace nccltap::sending
