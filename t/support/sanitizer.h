#ifndef T_SUPPORT_SANITIZER_H
#define T_SUPPORT_SANITIZER_H

#include <dlfcn.h>
#include <stddef.h>

/* AddressSanitizer has its own `free`, reports what is used afterwards, and makes forks slow. */
#define IS_SANITIZED (dlsym(RTLD_DEFAULT, "__asan_init") != NULL)

#endif
