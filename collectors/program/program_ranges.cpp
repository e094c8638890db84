#include "collectors/program/program_ranges.h"

#include <nvtx3/nvToolsExt.h>

#include <string>

namespace nccltap {
namespace {

constexpr std::uint32_t kOpaque = 0xff000000;

nvtxDomainHandle_t handle(void* domain) {
  return static_cast<nvtxDomainHandle_t>(domain);
}

nvtxEventAttributes_t event_of(const char* text, Category category) {
  nvtxEventAttributes_t event{};
  event.version = NVTX_VERSION;
  event.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  event.category = static_cast<std::uint32_t>(category);
  event.colorType = NVTX_COLOR_ARGB;
  event.color = kOpaque | colour_of(category);
  event.messageType = NVTX_MESSAGE_TYPE_ASCII;
  event.message.ascii = text;
  return event;
}

}  // namespace

void ProgramRanges::connect(Roctx::FindSymbol find) {
  roctx_ = Roctx::under_profiler(find);
  domain_ = roctx_.is_heard() ? nullptr : nvtxDomainCreateA("nccltap ranges");
  for (std::uint32_t number = 1; domain_ != nullptr; ++number) {
    const std::string name(name_of(static_cast<Category>(number)));
    if (name.empty()) {
      break;
    }
    nvtxDomainNameCategoryA(handle(domain_), number, name.c_str());
  }
}

void ProgramRanges::push(const char* name, Category category, const char* metadata) const {
  if (domain_ == nullptr && !roctx_.is_heard()) {
    return;
  }
  std::string text = name;
  if (metadata != nullptr && *metadata != '\0') {
    text.append(": ").append(metadata);
  }
  if (roctx_.is_heard()) {
    roctx_.push(text.c_str());
    return;
  }
  const nvtxEventAttributes_t event = event_of(text.c_str(), category);
  nvtxDomainRangePushEx(handle(domain_), &event);
}

void ProgramRanges::pop() const {
  if (roctx_.is_heard()) {
    roctx_.pop();
  } else if (domain_ != nullptr) {
    nvtxDomainRangePop(handle(domain_));
  }
}

void ProgramRanges::begin_step(std::uint32_t number) {
  if (domain_ == nullptr && (roctx_.start == nullptr || roctx_.stop == nullptr)) {
    return;
  }
  end_step();
  const std::string text = "Step " + std::to_string(number);
  const nvtxEventAttributes_t event = event_of(text.c_str(), Category::none);
  open_step_ = domain_ != nullptr ? nvtxDomainRangeStartEx(handle(domain_), &event)
                                  : roctx_.start(text.c_str());
}

void ProgramRanges::end_step() {
  const std::uint64_t step = open_step_.exchange(0);
  if (step != 0 && domain_ != nullptr) {
    nvtxDomainRangeEnd(handle(domain_), step);
  } else if (step != 0) {
    roctx_.stop(step);
  }
}

}  // namespace nccltap
