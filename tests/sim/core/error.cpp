#include "core/error.h"

#include <array>

namespace gpusim {
namespace {

struct KnownStatus {
  int code;
  StatusText text;
};

constexpr auto kKnown = std::to_array<KnownStatus>({
    {0, {"CUDA_SUCCESS", "cudaSuccess", "no error"}},
    {1, {"CUDA_ERROR_INVALID_VALUE", "cudaErrorInvalidValue", "invalid argument"}},
    {2, {"CUDA_ERROR_OUT_OF_MEMORY", "cudaErrorMemoryAllocation", "out of memory"}},
    {3, {"CUDA_ERROR_NOT_INITIALIZED", "cudaErrorInitializationError", "initialization error"}},
    {4, {"CUDA_ERROR_DEINITIALIZED", "cudaErrorCudartUnloading", "driver shutting down"}},
    {100, {"CUDA_ERROR_NO_DEVICE", "cudaErrorNoDevice", "no device"}},
    {101, {"CUDA_ERROR_INVALID_DEVICE", "cudaErrorInvalidDevice", "invalid device ordinal"}},
    {201, {"CUDA_ERROR_INVALID_CONTEXT", "cudaErrorDeviceUninitialized", "invalid context"}},
    {218, {"CUDA_ERROR_INVALID_PTX", "cudaErrorInvalidPtx", "invalid PTX"}},
    {400, {"CUDA_ERROR_INVALID_HANDLE", "cudaErrorInvalidResourceHandle", "invalid handle"}},
    {401, {"CUDA_ERROR_ILLEGAL_STATE", "cudaErrorIllegalState", "illegal state"}},
    {500, {"CUDA_ERROR_NOT_FOUND", "cudaErrorSymbolNotFound", "not found"}},
    {600, {"CUDA_ERROR_NOT_READY", "cudaErrorNotReady", "not ready"}},
    {700, {"CUDA_ERROR_ILLEGAL_ADDRESS", "cudaErrorIllegalAddress", "illegal memory access"}},
    {709,
     {"CUDA_ERROR_CONTEXT_IS_DESTROYED", "cudaErrorContextIsDestroyed", "context is destroyed"}},
    {710, {"CUDA_ERROR_ASSERT", "cudaErrorAssert", "device-side assert triggered"}},
    {719, {"CUDA_ERROR_LAUNCH_FAILED", "cudaErrorLaunchFailure", "launch failure"}},
    {801,
     {"CUDA_ERROR_NOT_SUPPORTED", "cudaErrorNotSupported", "not supported by the simulated GPU"}},
    {900,
     {"CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED", "cudaErrorStreamCaptureUnsupported",
      "not permitted during capture"}},
    {901,
     {"CUDA_ERROR_STREAM_CAPTURE_INVALIDATED", "cudaErrorStreamCaptureInvalidated",
      "capture was invalidated"}},
    {902,
     {"CUDA_ERROR_STREAM_CAPTURE_MERGE", "cudaErrorStreamCaptureMerge",
      "would merge two captures"}},
    {903,
     {"CUDA_ERROR_STREAM_CAPTURE_UNMATCHED", "cudaErrorStreamCaptureUnmatched",
      "capture began in another stream"}},
    {904,
     {"CUDA_ERROR_STREAM_CAPTURE_UNJOINED", "cudaErrorStreamCaptureUnjoined",
      "capture has unjoined work"}},
    {905,
     {"CUDA_ERROR_STREAM_CAPTURE_ISOLATION", "cudaErrorStreamCaptureIsolation",
      "dependency crosses a capture's boundary"}},
    {906,
     {"CUDA_ERROR_STREAM_CAPTURE_IMPLICIT", "cudaErrorStreamCaptureImplicit",
      "legacy stream would depend on a capture"}},
    {907,
     {"CUDA_ERROR_CAPTURED_EVENT", "cudaErrorCapturedEvent",
      "event was last recorded in a capture"}},
    {908,
     {"CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD", "cudaErrorStreamCaptureWrongThread",
      "capture began in another thread"}},
    {910,
     {"CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE", "cudaErrorGraphExecUpdateFailure",
      "the graph does not match the executable"}},
});

}  // namespace

void fail(Status status) {
  throw Failure{status};
}

void require(bool condition, Status otherwise) {
  if (!condition)
    fail(otherwise);
}

const StatusText* describe(int status) {
  for (const KnownStatus& known : kKnown) {
    if (known.code == status)
      return &known.text;
  }
  return nullptr;
}

}  // namespace gpusim
