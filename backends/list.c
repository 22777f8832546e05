#include "core/backend.h"

extern const struct backend ot_cuda_backend, ot_opencl_backend;

const struct backend *const ot_backends[] = {
#ifdef HAVE_OPENCL
    &ot_opencl_backend,
#endif
#ifdef HAVE_CUDA
    &ot_cuda_backend,
#endif
    NULL,
};
