#include "collectors/calls/error_texts.h"

#include <cstring>
#include <string_view>

namespace nccltap {

std::string ErrorTexts::current(const nccl::Library& library) {
  constexpr std::size_t kLongest = 1023;
  const char* kept = library.get_last_error != nullptr ? library.get_last_error(nullptr) : nullptr;
  std::string_view text = kept != nullptr ? std::string_view(kept, strnlen(kept, kLongest)) : "";
  while (text.ends_with('\n')) {
    text.remove_suffix(1);
  }
  return std::string(text);
}

std::string ErrorTexts::after_failure(const nccl::Library& library, const Failure& failure) {
  const std::string text = current(library);
  const std::lock_guard lock(mutex_);
  ShownText& claim = claims_[library.index];
  if (text != claim.text) {
    claim = {.text = text, .by = failure};
  }
  return claim.by == failure ? text : "";
}

std::string ErrorTexts::after_call(const nccl::Library& library, const Failure& outcome,
                                   const std::string& before) {
  const std::string text = current(library);
  const std::lock_guard lock(mutex_);
  ShownText& claim = claims_[library.index];
  if (text != before) {
    claim = {.text = text, .by = outcome};
  }
  return nccl::failed(outcome.result) && claim.text == text && claim.by == outcome ? text : "";
}

}  // namespace nccltap
