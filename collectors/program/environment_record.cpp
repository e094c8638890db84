#include "collectors/program/environment_record.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "collectors/program/launcher.h"
#include "model/variables.h"

namespace nccltap {
namespace {

// Without a communicator of the whole world, it takes one for each kind of parallelism to link all.
constexpr unsigned kMostKeys = 4;

std::vector<Fact> recorded_variables() {
  std::vector<Fact> variables;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t length = text.find('=');
    const std::string_view name = text.substr(0, length);
    if (length != std::string_view::npos && is_recorded_variable(name)) {
      variables.push_back(
          {.name = std::string(name), .value = std::string(text.substr(length + 1))});
    }
  }
  std::ranges::sort(variables, {}, &Fact::name);
  return variables;
}

// Under NCCL_COMM_ID, which may also be in NCCL's own files, an id is a constant and an address.
bool can_be_guessed(const nccl::UniqueId& id) {
  constexpr std::uint64_t kConstant = 0x0280028002800280;
  return !variable("NCCL_COMM_ID").empty() ||
         std::memcmp(id.bytes.data(), &kConstant, sizeof kConstant) == 0;
}

}  // namespace

EnvironmentRecord::EnvironmentRecord(FactQueue& fact_queue) : fact_queue_(fact_queue) {
  fact_queue_.note(fact::kProgram, program_invocation_short_name);
  for (const Fact& known : recorded_variables()) {
    if (is_harmless(known.name, known.value)) {
      fact_queue_.note(known);
    } else {
      fact_queue_.note(known.name, kHiddenValue);
      hidden_.push_back(known);
    }
  }
}

void EnvironmentRecord::note_digests(CommId comm, const nccl::UniqueId& id) {
  if (hidden_.empty() || can_be_guessed(id) || keys_used_++ >= kMostKeys) {
    return;
  }
  const std::string_view bytes(id.bytes.data(), id.bytes.size());
  const DigestKey key{.id = comm, .secret = {siphash({0, 0}, bytes), siphash({0, 1}, bytes)}};
  for (const Fact& known : hidden_) {
    fact_queue_.note(digest_fact(known, key));
  }
}

}  // namespace nccltap
