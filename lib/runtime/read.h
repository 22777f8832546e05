/* Copies a storage's bytes to the host, in stream order. */
#ifndef OT_RUNTIME_READ_H
#define OT_RUNTIME_READ_H

#include "runtime/lone_access.h"

/* Reads all from the region's first byte to its last. */
bool ot_read_storage(const struct lone_access *request, void *host);

#endif
