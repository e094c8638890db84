#include <atomic>
#include <cstdint>

namespace {

char the_context;

int make_handle(void** handle) {
  static std::atomic<std::uintptr_t> made{0};
  *handle = reinterpret_cast<void*>(++made * 16);
  return 0;
}

}  // namespace

extern "C" {

int cuCtxGetCurrent(void** context) {
  *context = &the_context;
  return 0;
}

int cuCtxGetDevice(int* device) {
  *device = 0;
  return 0;
}

int cuCtxSetCurrent(void*) {
  return 0;
}

int cuCtxPushCurrent_v2(void*) {
  return 0;
}

int cuCtxPopCurrent_v2(void** context) {
  return cuCtxGetCurrent(context);
}

int cuThreadExchangeStreamCaptureMode(void*) {
  return 0;
}

int cuStreamCreate(void** stream, unsigned) {
  return make_handle(stream);
}

int cuStreamIsCapturing(void*, int* status) {
  *status = 0;
  return 0;
}

int cuEventCreate(void** event, unsigned) {
  return make_handle(event);
}

int cuEventRecord(void*, void*) {
  return 0;
}

int cuEventQuery(void*) {
  return 0;
}

int cuEventElapsedTime(float* milliseconds, void*, void*) {
  *milliseconds = 0;
  return 0;
}
}
