#include "collectors/nvtx_ranges.h"

#include <nvtx3/nvToolsExt.h>

#include <string>

#include "model/hash.h"

namespace nccltap {
namespace {

// Opaque, and light enough for black text.
std::uint32_t colour_of(Op op) {
  return 0xff606060 | (hash_bytes(name_of(op)) & 0xffffff);
}

}  // namespace

NvtxRanges::NvtxRanges(bool wanted) {
  nvtxDomainHandle_t domain = wanted ? nvtxDomainCreateA("nccltap") : nullptr;
  domain_ = domain;
  for (std::size_t op = 0; domain != nullptr && op < names_.size(); ++op) {
    const std::string name(name_of(static_cast<Op>(op)));
    names_[op] = nvtxDomainRegisterStringA(domain, name.c_str());
  }
}

void NvtxRanges::push(Op op, std::int64_t id) const {
  nvtxEventAttributes_t range{};
  range.version = NVTX_VERSION;
  range.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  range.colorType = NVTX_COLOR_ARGB;
  range.color = colour_of(op);
  range.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  range.message.registered = static_cast<nvtxStringHandle_t>(names_[static_cast<std::size_t>(op)]);
  range.payloadType = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64;
  range.payload.ullValue = static_cast<std::uint64_t>(id);
  nvtxDomainRangePushEx(static_cast<nvtxDomainHandle_t>(domain_), &range);
}

void NvtxRanges::pop() const {
  nvtxDomainRangePop(static_cast<nvtxDomainHandle_t>(domain_));
}

}  // namespace nccltap
