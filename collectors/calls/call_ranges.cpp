#include "collectors/calls/call_ranges.h"

#include <nvtx3/nvToolsExt.h>
// CUDA 12's headers lack this extension, and a range then carries only its row's id. The macro
// shows that the core header is not CUDA 12's either, where two toolkits are on the search path.
#if defined(NVTX_STATIC_CAST) && __has_include(<nvtx3/nvToolsExtPayload.h>)
#include <nvtx3/nvToolsExtPayload.h>
#endif

#include <cinttypes>
#include <cstdio>
#include <string>

#include "collectors/calls/comm_table.h"
#include "collectors/writer/entries.h"
#include "model/bandwidth.h"
#include "model/hash.h"

namespace nccltap {
namespace {

// Opaque, and light enough for black text.
std::uint32_t colour_of(Op op) {
  return 0xff606060 | (hash_bytes(name_of(op)) & 0xffffff);
}

#ifdef NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE

struct Payload {
  std::int64_t id = 0;
  // As the CSV spells it, with no NUL.
  std::array<char, 17> comm{};
  std::int64_t bytes = 0;
  std::int64_t seq = 0;
};

constexpr auto kFields = std::to_array<nvtxPayloadSchemaEntry_t>({
    {.type = NVTX_PAYLOAD_ENTRY_TYPE_INT64, .name = "id", .offset = offsetof(Payload, id)},
    {.type = NVTX_PAYLOAD_ENTRY_TYPE_CSTRING,
     .name = "comm",
     .arrayOrUnionDetail = sizeof(Payload::comm),
     .offset = offsetof(Payload, comm)},
    {.type = NVTX_PAYLOAD_ENTRY_TYPE_INT64, .name = "bytes", .offset = offsetof(Payload, bytes)},
    {.type = NVTX_PAYLOAD_ENTRY_TYPE_INT64, .name = "seq", .offset = offsetof(Payload, seq)},
});

std::size_t size_up_to(std::size_t last_field) {
  return last_field + 1 < kFields.size() ? kFields[last_field + 1].offset : sizeof(Payload);
}

std::uint64_t register_schema(nvtxDomainHandle_t domain, std::size_t last_field) {
  const nvtxPayloadSchemaAttr_t schema{.fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE |
                                                    NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                                                    NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES |
                                                    NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_STATIC_SIZE,
                                       .type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC,
                                       .entries = kFields.data(),
                                       .numEntries = last_field + 1,
                                       .payloadStaticSize = size_up_to(last_field)};
  return nvtxPayloadSchemaRegister(domain, &schema);
}

// name_of_comm would allocate.
Payload payload_of(const RangeLabel& label) {
  Payload payload{.id = label.id, .bytes = label.bytes.value_or(0), .seq = label.seq.value_or(0)};
  payload.comm[0] = 'c';
  CommId rest = label.comm.value_or(0);
  for (std::size_t place = payload.comm.size() - 1; place > 0; --place, rest /= 16) {
    payload.comm[place] = "0123456789abcdef"[rest % 16];
  }
  return payload;
}

void push_labelled(nvtxDomainHandle_t domain, nvtxEventAttributes_t range, const RangeLabel& label,
                   std::uint64_t schema, std::size_t last_field) {
  const Payload payload = payload_of(label);
  const nvtxPayloadData_t data{
      .schemaId = schema, .size = size_up_to(last_field), .payload = &payload};
  range.payloadType = NVTX_PAYLOAD_TYPE_EXT;
  range.payload.ullValue = reinterpret_cast<std::uintptr_t>(&data);
  // How many payloads there are.
  range.reserved0 = 1;
  nvtxDomainRangePushEx(domain, &range);
}

#else

std::uint64_t register_schema(nvtxDomainHandle_t /*domain*/, std::size_t /*last_field*/) {
  return 0;
}

void push_labelled(nvtxDomainHandle_t /*domain*/, nvtxEventAttributes_t /*range*/,
                   const RangeLabel& /*label*/, std::uint64_t /*schema*/,
                   std::size_t /*last_field*/) {}

#endif

std::size_t last_field_of(const RangeLabel& label) {
  if (!label.comm) {
    return 0;
  }
  if (!label.bytes) {
    return 1;
  }
  return label.seq ? 3 : 2;
}

void push_as_text(const Roctx& roctx, Op op, const RangeLabel& label) {
  const std::string_view name = name_of(op);
  std::array<char, 160> text{};
  std::snprintf(text.data(), text.size(),
                "nccltap %.*s id=%" PRId64 " comm=c%016" PRIx64 " bytes=%" PRId64 " seq=%" PRId64,
                static_cast<int>(name.size()), name.data(), label.id, label.comm.value_or(0),
                label.bytes.value_or(0), label.seq.value_or(0));
  constexpr std::array kFirstUnknown{" comm=", " bytes=", " seq="};
  if (const std::size_t last_field = last_field_of(label); last_field < kFirstUnknown.size()) {
    text[std::string_view(text.data()).find(kFirstUnknown[last_field])] = '\0';
  }
  roctx.push(text.data());
}

}  // namespace

RangeLabel RangeLabel::of_setup(std::int64_t id, const CommState* comm) {
  return {.id = id, .comm = comm != nullptr ? std::optional(comm->id) : std::nullopt};
}

RangeLabel RangeLabel::of_data(const CallEntry& entry, const CommState* comm) {
  RangeLabel label = of_setup(entry.id, comm);
  if (has_buffer(entry.op)) {
    const std::optional<int> ranks =
        comm != nullptr && comm->is_ready() ? comm->size : std::nullopt;
    label.bytes = operation_bytes(entry.op, entry.count, static_cast<DataType>(entry.dtype), ranks);
  }
  if (entry.seq >= 0 && kind_of(entry.op) != Kind::rma) {
    label.seq = entry.seq;
  }
  return label;
}

void RangeLabel::add_member(const RangeLabel& member, bool is_first) {
  if (is_first) {
    *this = member;
  } else if (bytes && __builtin_add_overflow(*bytes, member.bytes.value_or(0), &*bytes)) {
    bytes.reset();
  }
}

CallRanges::CallRanges(bool wanted, Roctx::FindSymbol find)
    : roctx_(wanted ? Roctx::under_profiler(find) : Roctx{}) {
  nvtxDomainHandle_t domain = wanted && !roctx_.is_heard() ? nvtxDomainCreateA("nccltap") : nullptr;
  if (domain == nullptr) {
    return;
  }
  domain_ = domain;
  for (std::size_t op = 0; op < names_.size(); ++op) {
    const std::string name(name_of(static_cast<Op>(op)));
    names_[op] = nvtxDomainRegisterStringA(domain, name.c_str());
  }
  for (std::size_t last_field = 0; last_field < schemas_.size(); ++last_field) {
    schemas_[last_field] = register_schema(domain, last_field);
  }
}

void CallRanges::push(Op op, const RangeLabel& label) const {
  if (roctx_.is_heard()) {
    push_as_text(roctx_, op, label);
    return;
  }
  auto* const domain = static_cast<nvtxDomainHandle_t>(domain_);
  nvtxEventAttributes_t event{};
  event.version = NVTX_VERSION;
  event.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  event.colorType = NVTX_COLOR_ARGB;
  event.color = colour_of(op);
  event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  event.message.registered =
      static_cast<nvtxStringHandle_t>(names_[static_cast<std::size_t>(op_of_row(op))]);
  event.payloadType = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64;
  event.payload.ullValue = static_cast<std::uint64_t>(label.id);

  const std::size_t last_field = last_field_of(label);
  if (schemas_[last_field] == 0) {
    nvtxDomainRangePushEx(domain, &event);
    return;
  }
  push_labelled(domain, event, label, schemas_[last_field], last_field);
  // An extended payload displaces the plain one, and Nsight exports it only on request. So a mark
  // inside the range repeats the id.
  nvtxDomainMarkEx(domain, &event);
}

void CallRanges::pop() const {
  if (roctx_.is_heard()) {
    roctx_.pop();
  } else {
    nvtxDomainRangePop(static_cast<nvtxDomainHandle_t>(domain_));
  }
}

}  // namespace nccltap
