#include "core/backend.h"

extern const struct backend ot_opencl_backend;

const struct backend *const ot_backends[] = {
#ifdef HAVE_OPENCL
    &ot_opencl_backend,
#endif
    NULL,
};
