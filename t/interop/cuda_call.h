/* Calls whichever CUDA driver the library has loaded, and so the stand-in where that is on the
 * path. */
#ifndef T_INTEROP_CUDA_CALL_H
#define T_INTEROP_CUDA_CALL_H

#include "../../backends/cuda/libraries.h"

#include <dlfcn.h>
#include <string.h>

typedef void any_function(void);

static inline any_function *find_in_driver(const char *name)
{
    void *address = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name);
    any_function *function;
    memcpy((void *)&function, (const void *)&address, sizeof address);
    return function;
}

/* The name is expanded before it is quoted, as in libraries.h. */
#define CALL(name, ...) ((__typeof__(name) *)find_in_driver(QUOTED(name)))(__VA_ARGS__)

#endif
