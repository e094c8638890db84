#include "shim/nvtx_injection.h"

#include <nvtx3/nvToolsExt.h>

#include <array>
#include <cstddef>

#include "collectors/program/launcher.h"
#include "collectors/shield.h"
#include "include/nccltap.h"
#include "shim/loaded_objects.h"
#include "shim/program_api.h"
#include "shim/settings/environment.h"
#include "shim/settings/settings.h"

namespace nccltap::shim {
namespace {

constexpr const char* kVariable = "NVTX_INJECTION64_PATH";

bool wants_ranges() {
  return !variable("NCCL_TAP_LEVEL").empty() && read_settings().config.level >= Level::detailed;
}

// These answer as NVTX does without a tool.
int push_text(const char* name) {
  nccltap_api_v1.range_push(name, NCCLTAP_INHERIT, nullptr);
  return NVTX_NO_PUSH_POP_TRACKING;
}

int push_wide_text(const wchar_t* name) {
  std::array<char, 128> ascii{};
  for (std::size_t index = 0; name != nullptr && name[index] != 0 && index + 1 < ascii.size();
       ++index) {
    ascii[index] = (name[index] & ~0x7f) == 0 ? static_cast<char>(name[index]) : '?';
  }
  return push_text(ascii.data());
}

int push_event(const nvtxEventAttributes_t* event) {
  const bool is_whole = event != nullptr && event->size >= NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  if (is_whole && event->messageType == NVTX_MESSAGE_TYPE_UNICODE) {
    return push_wide_text(event->message.unicode);
  }
  const bool has_text = is_whole && event->messageType == NVTX_MESSAGE_TYPE_ASCII;
  return push_text(has_text ? event->message.ascii : nullptr);
}

int pop() {
  nccltap_api_v1.range_pop();
  return NVTX_NO_PUSH_POP_TRACKING;
}

// Only the default domain. NCCL's ranges, and our own, are in others and stay silent.
bool attach(NvtxGetExportTableFunc_t get_table) {
  const auto* callbacks =
      static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS));
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  if (callbacks == nullptr ||
      callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size) == 0 ||
      size <= NVTX_CBID_CORE_RangePop) {
    return false;
  }
  *table[NVTX_CBID_CORE_RangePushA] = reinterpret_cast<NvtxFunctionPointer>(push_text);
  *table[NVTX_CBID_CORE_RangePushW] = reinterpret_cast<NvtxFunctionPointer>(push_wide_text);
  *table[NVTX_CBID_CORE_RangePushEx] = reinterpret_cast<NvtxFunctionPointer>(push_event);
  *table[NVTX_CBID_CORE_RangePop] = reinterpret_cast<NvtxFunctionPointer>(pop);
  return true;
}

// A job's first range may well come before its first NCCL call.
[[gnu::constructor]] void claim_at_load() {
  shielded(claim_nvtx_injection);
}

}  // namespace

void claim_nvtx_injection() {
  if (variable(kVariable).empty() && wants_ranges()) {
    add_to_environment(kVariable + ('=' + own_path()));
  }
}

// Each library that has NVTX compiled in calls this once.
extern "C" [[gnu::visibility("default")]] int InitializeInjectionNvtx2(
    NvtxGetExportTableFunc_t get_table) {
  bool is_attached = false;
  shielded([&] { is_attached = wants_ranges() && attach(get_table); });
  return is_attached ? 1 : 0;
}

}  // namespace nccltap::shim
