/* What the libFuzzer targets share. */
#ifndef T_FUZZ_TARGET_H
#define T_FUZZ_TARGET_H

#include "core/diagnostic.h"
#include "core/output_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* NOLINTBEGIN(readability-identifier-naming): libFuzzer's names */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t bytes, size_t room);
/* NOLINTEND(readability-identifier-naming) */

/* A broken promise counts as a crash, so that libFuzzer keeps the input. */
static inline void require(bool holds, const char *promise)
{
    if (holds)
        return;
    printf("it is not so that %s; the error is '%s'\n", promise, ot_error_cause());
    fflush(stdout);
    abort();
}

/* Clears the error. */
static inline void require_clear_refusal(void)
{
    require(*ot_error_cause() && ot_call.status != OPTRACE_ERROR_INTERNAL,
            "a refusal names a cause in the input");
    ot_clear_error();
}

/* The path of a file in memory, which holds these bytes until the next call. */
static inline const char *file_of(const void *data, size_t bytes)
{
    static char path[32];
    static int file = -1;
    if (file >= 0)
        close(file);
    file = memfd_create("input", MFD_CLOEXEC);
    require(file >= 0 && ot_append(file, data, bytes), "the input can be stored");
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    return path;
}

#endif
