/* Writes a file so that it appears whole or not at all. */
#ifndef OT_CORE_OUTPUT_FILE_H
#define OT_CORE_OUTPUT_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Sets errno, and not the thread's error. The umask applies to `mode`.
 * A path that names a device, a pipe or a link is written in place. */
bool ot_write_file(const char *path, const void *data, size_t bytes, mode_t mode);

#endif
