/* uthash and utlist, set up never to exit. After HASH_ADD, a null hh.tbl means that memory ran out.
 */
#ifndef OT_CORE_HASH_TABLE_H
#define OT_CORE_HASH_TABLE_H

#include "core/memory.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, length, hash) ((hash) = (unsigned)XXH3_64bits(key, length))
#define uthash_malloc(bytes) ot_alloc(bytes)
#define uthash_free(memory, bytes) ot_free(memory)
#include <uthash.h>

/* utlist asserts, and the library never aborts. */
#ifndef NDEBUG
#define NDEBUG
#endif
#include <utlist.h>

#endif
