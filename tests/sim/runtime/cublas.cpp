// cuBLAS for PyTorch's matrix products, which succeed and compute nothing. The real library cannot
// start without the driver's private interfaces.

namespace {

constexpr int kSuccess = 0;

int make_handle(void** handle) {
  static char object;
  *handle = &object;
  return kSuccess;
}

int get_default_mode(int* mode) {
  *mode = 0;
  return kSuccess;
}

}  // namespace

#define GPUSIM_CREATES(name)           \
  extern "C" int name(void** handle) { \
    return make_handle(handle);        \
  }

#define GPUSIM_DOES_NOTHING(name) \
  extern "C" int name() {         \
    return kSuccess;              \
  }

extern "C" int cublasGetMathMode(void* /*handle*/, int* mode) {
  return get_default_mode(mode);
}

extern "C" int cublasGetPointerMode_v2(void* /*handle*/, int* mode) {
  return get_default_mode(mode);
}

extern "C" int cublasLtMatmulAlgoGetHeuristic(void* /*handle*/, void* /*operation*/, void* /*a*/,
                                              void* /*b*/, void* /*c*/, void* /*d*/,
                                              void* /*preference*/, int /*wanted*/,
                                              void* /*results*/, int* found) {
  *found = 1;
  return kSuccess;
}

GPUSIM_CREATES(cublasCreate_v2)
GPUSIM_CREATES(cublasLtCreate)
GPUSIM_CREATES(cublasLtMatmulDescCreate)
GPUSIM_CREATES(cublasLtMatmulPreferenceCreate)
GPUSIM_CREATES(cublasLtMatrixLayoutCreate)

GPUSIM_DOES_NOTHING(cublasDdot_v2)
GPUSIM_DOES_NOTHING(cublasDestroy_v2)
GPUSIM_DOES_NOTHING(cublasDgemmStridedBatched)
GPUSIM_DOES_NOTHING(cublasDgemm_v2)
GPUSIM_DOES_NOTHING(cublasDgemv_v2)
GPUSIM_DOES_NOTHING(cublasDotEx)
GPUSIM_DOES_NOTHING(cublasGemmEx)
GPUSIM_DOES_NOTHING(cublasGemmStridedBatchedEx)
GPUSIM_DOES_NOTHING(cublasLtDestroy)
GPUSIM_DOES_NOTHING(cublasLtMatmul)
GPUSIM_DOES_NOTHING(cublasLtMatmulDescDestroy)
GPUSIM_DOES_NOTHING(cublasLtMatmulDescSetAttribute)
GPUSIM_DOES_NOTHING(cublasLtMatmulPreferenceDestroy)
GPUSIM_DOES_NOTHING(cublasLtMatmulPreferenceSetAttribute)
GPUSIM_DOES_NOTHING(cublasLtMatrixLayoutDestroy)
GPUSIM_DOES_NOTHING(cublasLtMatrixLayoutSetAttribute)
GPUSIM_DOES_NOTHING(cublasSdot_v2)
GPUSIM_DOES_NOTHING(cublasSetMathMode)
GPUSIM_DOES_NOTHING(cublasSetPointerMode_v2)
GPUSIM_DOES_NOTHING(cublasSetSmCountTarget)
GPUSIM_DOES_NOTHING(cublasSetStream_v2)
GPUSIM_DOES_NOTHING(cublasSetWorkspace_v2)
GPUSIM_DOES_NOTHING(cublasSgemmEx)
GPUSIM_DOES_NOTHING(cublasSgemmStridedBatched)
GPUSIM_DOES_NOTHING(cublasSgemm_v2)
GPUSIM_DOES_NOTHING(cublasSgemv_v2)
