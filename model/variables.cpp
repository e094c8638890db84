#include "model/variables.h"

#include <algorithm>
#include <array>
#include <random>

#include "model/known_settings.h"
#include "model/numbers.h"

namespace nccltap {
namespace {

constexpr std::string_view kDigestFact = "hidden_digest";
// Enough to tell ranks apart, and too little to confirm a guess of both key and value.
constexpr std::uint64_t kDigestMask = 0xffff;
// A longer number is more likely a key than a size.
constexpr std::size_t kLongestNumber = 11;

bool contains_ignoring_case(std::string_view text, std::string_view word) {
  for (std::size_t start = 0; start + word.size() <= text.size(); ++start) {
    if (equal_ignoring_case(text.substr(start, word.size()), word)) {
      return true;
    }
  }
  return false;
}

bool names_credential(std::string_view name) {
  static constexpr std::array<std::string_view, 11> kWords{
      "AUTH", "CRED", "KEY", "MAGIC", "OTP", "PASS", "PIN", "PSK", "PW", "SECRET", "TOKEN"};
  return std::ranges::any_of(
      kWords, [&](std::string_view word) { return contains_ignoring_case(name, word); });
}

bool is_short_number(std::string_view value) {
  if (value.size() > kLongestNumber) {
    return false;
  }
  if (value.starts_with("0x")) {
    return parse_integer<std::uint64_t>(value.substr(2), 16).has_value();
  }
  const std::size_t point = value.find('.');
  return parse_integer<std::int64_t>(value.substr(0, point)) &&
         (point == std::string_view::npos || parse_integer<std::uint64_t>(value.substr(point + 1)));
}

// A password can be anywhere in a URL. Neither `user:password@host` nor `?key=` needs a scheme.
bool may_hold_login(std::string_view value) {
  return value.find("://") != std::string_view::npos ||
         value.find('=', value.find('?')) != std::string_view::npos ||
         value.find('@', value.find(':')) != std::string_view::npos;
}

DigestKey random_key() {
  std::random_device source;
  std::uniform_int_distribution<std::uint64_t> any;
  return {.id = any(source), .secret = {any(source), any(source)}};
}

}  // namespace

bool is_recorded_variable(std::string_view name) {
  return name.starts_with("NCCL_") || name.starts_with("RCCL_") ||
         name.starts_with("TORCH_NCCL_") || name.starts_with("TORCH_FR_") || is_known_setting(name);
}

bool is_harmless(std::string_view name, std::string_view value) {
  if (is_known_setting(name)) {
    return !may_hold_login(value);
  }
  return value.empty() || (is_short_number(value) && !names_credential(name));
}

Fact digest_fact(const Fact& variable, const DigestKey& key) {
  const std::uint64_t digest = siphash(key.secret, variable.name + '=' + variable.value);
  return {.name = std::string(kDigestFact),
          .value = to_hex(key.id) + ' ' + to_hex(digest & kDigestMask) + ' ' + variable.name};
}

std::optional<HiddenDigest> parse_digest(const Fact& known) {
  if (known.name != kDigestFact) {
    return std::nullopt;
  }
  const std::string_view text = known.value;
  const std::size_t first = text.find(' ');
  const std::size_t second = text.find(' ', first + 1);
  if (second == std::string_view::npos) {
    return std::nullopt;
  }
  return HiddenDigest{.key_id = text.substr(0, first),
                      .digest = text.substr(first + 1, second - first - 1),
                      .name = text.substr(second + 1)};
}

void hide_secrets(std::vector<Fact>& facts) {
  std::vector<Fact> digests;
  for (Fact& known : facts) {
    if (is_recorded_variable(known.name) && known.value != kHiddenValue &&
        !is_harmless(known.name, known.value)) {
      static const DigestKey key = random_key();
      digests.push_back(digest_fact(known, key));
      known.value = kHiddenValue;
    }
  }
  facts.insert(facts.end(), digests.begin(), digests.end());
}

}  // namespace nccltap
