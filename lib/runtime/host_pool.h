/* Pinned host memory. Pinning and unpinning are slow, so freed blocks are cached. The host writes
 * whenever it likes, so one is reused only once all the work on it has finished. */
#ifndef OT_RUNTIME_HOST_POOL_H
#define OT_RUNTIME_HOST_POOL_H

#include "runtime/storage.h"

/* Gives a storage that has its block. There is at least one byte. */
struct storage *ot_host_storage_new(struct runtime *runtime, int64_t bytes);
/* Those that queued work still uses stay. */
void ot_release_cached_host_blocks(void);

#endif
