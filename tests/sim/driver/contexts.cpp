// The driver API: contexts.
#include "driver/driver_call.h"

#undef cuCtxPushCurrent
#undef cuCtxPopCurrent

using namespace gpusim;

namespace {

void create_and_push(CUcontext* handle, CUdevice device) {
  store(handle, create_context(device)->handle);
  // The new context joins the stack as its maker's own, not as one that was borrowed.
  this_caller().contexts.push_back({*handle, nullptr});
}

ContextPtr given_or_current(CUcontext handle) {
  return handle ? find_context(handle) : current_context();
}

}  // namespace

extern "C" {

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return driver_call(GPUSIM_ENTRY, [&] { store(context, retain_primary_context(device)->handle); });
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  return driver_call(GPUSIM_ENTRY, [&] { release_primary_context(device); });
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
  return driver_call(GPUSIM_ENTRY, [&] { reset_primary_context(device); });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return driver_call(GPUSIM_ENTRY, [&] {
    store(active, primary_context_is_active(device));
    store(flags, 0);
  });
}

CUresult cuCtxCreate_v2(CUcontext* context, unsigned /*flags*/, CUdevice device) {
  return driver_call(GPUSIM_ENTRY, [&] { create_and_push(context, device); });
}

CUresult cuCtxCreate_v4(CUcontext* context, struct CUctxCreateParams_st* /*parameters*/,
                        unsigned /*flags*/, CUdevice device) {
  return driver_call(GPUSIM_ENTRY, [&] { create_and_push(context, device); });
}

CUresult cuCtxDestroy_v2(CUcontext context) {
  return driver_call(GPUSIM_ENTRY, [&] { destroy_context(context); });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return driver_call(GPUSIM_ENTRY, [&] { store(context, current_context_handle()); });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return driver_call(GPUSIM_ENTRY, [&] { set_current_context(context); });
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  return driver_call(GPUSIM_ENTRY, [&] { push_context(context); });
}

CUresult cuCtxPopCurrent_v2(CUcontext* context) {
  return driver_call(GPUSIM_ENTRY, [&] { store_if_wanted(context, pop_context()); });
}

// dlsym finds these two under the names that the header maps to _v2. They are CUDA 3's.
CUresult cuCtxPushCurrent(CUcontext /*context*/) {
  return driver_call(GPUSIM_ENTRY, [] { violate("legacy_symbol", Status::invalid_context); });
}

CUresult cuCtxPopCurrent(CUcontext* /*context*/) {
  return driver_call(GPUSIM_ENTRY, [] { violate("legacy_symbol", Status::invalid_context); });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return driver_call(GPUSIM_ENTRY, [&] { store(device, current_context()->device->ordinal); });
}

CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext context) {
  return driver_call(GPUSIM_ENTRY,
                     [&] { store(device, given_or_current(context)->device->ordinal); });
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return driver_call(GPUSIM_ENTRY, [&] { store(id, given_or_current(context)->id); });
}

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  return driver_call(GPUSIM_ENTRY, [&] {
    current_context();
    store_if_wanted(least, 0);
    store_if_wanted(greatest, kGreatestPriority);
  });
}

CUresult cuCtxSynchronize() {
  return driver_call(GPUSIM_ENTRY, [] { synchronize_context(current_context()); });
}

CUresult cuCtxSynchronize_v2(CUcontext context) {
  return driver_call(GPUSIM_ENTRY, [&] { synchronize_context(given_or_current(context)); });
}

}  // extern "C"
