/* A build of a kernel that notes the bytes which it touches, for launches that depend on data.
 *
 * It runs on copies of the buffers, all in one arena: a header, then the copies, then a map for
 * each kind of access, with a byte for each granule of all that. The kernel takes the arena first,
 * and then its own arguments. A global pointer among those is used only if its offset in the header
 * is 0. */
#ifndef OT_FOOTPRINT_OBSERVATION_H
#define OT_FOOTPRINT_OBSERVATION_H

#include "footprint/footprint.h"

enum { MAX_OBSERVED_ARGUMENTS = 256, MAX_GRANULE = 16 };
/* An access outside the copies goes to the spare bytes. */
enum { ARENA_SPARE_OFFSET = 4096, ARENA_DATA_OFFSET = 8192 };
/* A map's number has a bit for a write and one for an atomic access. */
enum { MAP_WRITES = 1, MAP_IS_ATOMIC = 2, ARENA_MAPS = 4 };

struct arena_header {
    uint64_t data_end;    /* a multiple of MAX_GRANULE; the maps start here */
    uint64_t has_strayed; /* the maps miss an access */
    uint64_t offsets[MAX_OBSERVED_ARGUMENTS];
};

/* Adds what one map shows of the `bytes` from `offset` in the arena, as certain touches like
 * `touch`. False when memory has run out. */
bool ot_touches_add_map(struct launch_footprint *footprint, struct touch touch, const uint8_t *map,
                        uint32_t granule, uint64_t offset, uint64_t bytes);

#endif
