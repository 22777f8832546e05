#ifndef T_SUPPORT_SANITIZER_H
#define T_SUPPORT_SANITIZER_H

#include <dlfcn.h>
#include <stddef.h>

/* AddressSanitizer has its own `free`, and reports what is used afterwards. */
#define IS_SANITIZED (dlsym(RTLD_DEFAULT, "__asan_init") != NULL)

/* Unlike the C library's allocator, AddressSanitizer's is not made ready for a fork. A child that
 * inherits a lock from another thread hangs when it allocates, or when it looks for leaks. */
#define NO_FORK_BESIDE_THREADS "a sanitizer's allocator cannot be forked beside other threads"

#endif
