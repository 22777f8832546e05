/* Some OpenCL devices have no f64 arithmetic. There a test uses f32 in its place. */
#ifndef T_SUPPORT_F64_H
#define T_SUPPORT_F64_H

#include <optrace.h>
#include <string.h>

/* The first call for f64 asks the device, so it must come outside a trace and with no error set. */
static inline optrace_dtype runnable_dtype(optrace_dtype dtype)
{
    static bool has_asked, lacks_f64;
    if (dtype == OPTRACE_F64 && !has_asked) {
        has_asked = true;
        optrace_free(optrace_zeros(OPTRACE_F64, 0, NULL));
        lacks_f64 = optrace_error() && strstr(optrace_error()->message, "has no f64");
        optrace_clear_error();
    }
    return dtype == OPTRACE_F64 && lacks_f64 ? OPTRACE_F32 : dtype;
}

#endif
