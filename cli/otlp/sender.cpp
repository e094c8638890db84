#include "cli/otlp/sender.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <random>
#include <stdexcept>
#include <thread>
#include <utility>

#include "analysis/wording.h"
#include "cli/console.h"

namespace nccltap::cli::sending {
namespace {

using analysis::count_text;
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
  return analysis::duration_text(std::chrono::duration<double, std::nano>(time).count());
}

}  // namespace

Sender::Sender(Endpoint endpoint)
    : endpoint_(std::move(endpoint)), client_(endpoint_), headers_(request_headers(endpoint_)) {}

void Sender::send(const std::string& batch, std::size_t spans) {
  const std::string body = request_body(endpoint_, batch);
  const Clock::time_point deadline = Clock::now() + endpoint_.timeout;
  const auto time_left = [deadline] {
    return std::chrono::ceil<milliseconds>(deadline - Clock::now());
  };
  milliseconds backoff = kFirstBackoff;
  for (int attempts = 1;; ++attempts) {
    const Verdict verdict =
        verdict_on(client_.post(body, headers_, time_left()), endpoint_.protocol);
    if (verdict.kind == Verdict::Kind::accepted) {
      note_acceptance(verdict, spans);
      return;
    }
    if (verdict.kind == Verdict::Kind::refused) {
      give_up(verdict, "");
    }
    const milliseconds pause = std::max(with_jitter(backoff), verdict.delay.value_or(backoff));
    if (pause >= time_left()) {
      const std::string asked =
          verdict.delay ? fmt::format("It asks for a pause of {}. ", text_of(*verdict.delay)) : "";
      give_up(verdict,
              fmt::format("\n{}Gave up after {}: OTEL_EXPORTER_OTLP_TIMEOUT allows a "
                          "batch {} ms.",
                          asked, count_text(attempts, "attempt"), endpoint_.timeout.count()));
    }
    if (!std::exchange(has_told_of_retrying_, true)) {
      tell(fmt::format("{}: {}; trying again", endpoint_.shown, verdict.message));
    }
    std::this_thread::sleep_for(pause);
    backoff = std::min(2 * backoff, kLongestBackoff);
  }
}

// A partial success is never sent again: nothing says which spans it lacks.
void Sender::note_acceptance(const Verdict& verdict, std::size_t spans) {
  const auto count = static_cast<std::int64_t>(spans);
  const auto rejected = std::clamp<std::int64_t>(verdict.rejected_spans, 0, count);
  rejected_ += rejected;
  accepted_ += count - rejected;
  const bool is_new = std::ranges::find(remarks_, verdict.message) == remarks_.end();
  if (!verdict.message.empty() && is_new && remarks_.size() < kMostRemarks) {
    remarks_.push_back(verdict.message);
    tell("the collector says: " + verdict.message);
  }
}

void Sender::give_up(const Verdict& verdict, const std::string& details) const {
  std::string text = fmt::format("cannot send to {} by {}: {}{}", endpoint_.shown,
                                 name_of(endpoint_.protocol), verdict.message, details);
  if (!verdict.advice.empty()) {
    text += '\n' + verdict.advice;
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

}  // namespace nccltap::cli::sending
