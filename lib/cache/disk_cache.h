/* Compiled programs on disk, each under the name of every kernel in it. The cache is only ever a
 * shortcut: whatever goes wrong here, the caller builds from source, and no error is set.
 * Any thread may call these, with no lock. */
#ifndef OT_CACHE_DISK_CACHE_H
#define OT_CACHE_DISK_CACHE_H

#include "plan/plan.h"

#define DISK_CACHE_MAX_BYTES (INT64_C(512) << 20)

struct kernel_name {
    char string[KERNEL_NAME_BYTES];
};

struct cached_program {
    const struct kernel_name *names;
    uint32_t name_count;
    const void *binary;
    size_t binary_bytes;
};

/* Gives the memory that `program` points into, for the caller to free; or null. */
void *ot_disk_cache_load(const char *fingerprint, const char *kernel,
                         struct cached_program *program);
void ot_disk_cache_save(const char *fingerprint, const struct cached_program *program);
bool ot_disk_cache_is_usable(void);

/* Waits while another process builds a program that starts with this kernel. The result is for
 * ot_disk_cache_unlock. */
int ot_disk_cache_lock(const char *fingerprint, const char *kernel);
void ot_disk_cache_unlock(int lock);

#endif
