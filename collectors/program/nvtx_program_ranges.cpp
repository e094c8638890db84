#include "collectors/program/nvtx_program_ranges.h"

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

void NvtxProgramRanges::connect() {
  domain_ = nvtxDomainCreateA("nccltap ranges");
  for (std::uint32_t number = 1; domain_ != nullptr; ++number) {
    const std::string name(name_of(static_cast<Category>(number)));
    if (name.empty()) {
      break;
    }
    nvtxDomainNameCategoryA(handle(domain_), number, name.c_str());
  }
}

void NvtxProgramRanges::push(const char* name, Category category, const char* metadata) const {
  if (domain_ == nullptr) {
    return;
  }
  std::string text = name;
  if (metadata != nullptr && *metadata != '\0') {
    text.append(": ").append(metadata);
  }
  const nvtxEventAttributes_t event = event_of(text.c_str(), category);
  nvtxDomainRangePushEx(handle(domain_), &event);
}

void NvtxProgramRanges::pop() const {
  if (domain_ != nullptr) {
    nvtxDomainRangePop(handle(domain_));
  }
}

void NvtxProgramRanges::begin_step(std::uint32_t number) {
  if (domain_ == nullptr) {
    return;
  }
  end_step();
  const std::string text = "Step " + std::to_string(number);
  const nvtxEventAttributes_t event = event_of(text.c_str(), Category::none);
  open_step_ = nvtxDomainRangeStartEx(handle(domain_), &event);
}

void NvtxProgramRanges::end_step() {
  if (const nvtxRangeId_t step = open_step_.exchange(0); step != 0) {
    nvtxDomainRangeEnd(handle(domain_), step);
  }
}

}  // namespace nccltap
