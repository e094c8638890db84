#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/process.h"
#include "model/siphash.h"

// What a trace may say of the job's environment variables. Traces get passed around, so a value is
// shown only if it is known to be harmless. Of any other there is a digest, whose key is in no
// file.
namespace nccltap {

inline constexpr std::string_view kHiddenValue = "(hidden)";

[[nodiscard]] bool is_recorded_variable(std::string_view name);
[[nodiscard]] bool is_harmless(std::string_view name, std::string_view value);

struct DigestKey {
  // Digests can be compared only where this is equal.
  std::uint64_t id = 0;
  SipKey secret{};
};

// The fact `hidden_digest`: `KEY_ID DIGEST NAME`.
struct HiddenDigest {
  std::string_view key_id;
  std::string_view digest;
  std::string_view name;
};

[[nodiscard]] Fact digest_fact(const Fact& variable, const DigestKey& key);
[[nodiscard]] std::optional<HiddenDigest> parse_digest(const Fact& known);

// For facts from a file, which may hold any value. All that one process reads share a random key.
void hide_secrets(std::vector<Fact>& facts);

}  // namespace nccltap
