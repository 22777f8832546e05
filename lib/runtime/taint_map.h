/* The taints of a storage's bytes. A map is null while nothing in it is tainted.
 * All of this is called with ot_taint_lock. */
#ifndef OT_RUNTIME_TAINT_MAP_H
#define OT_RUNTIME_TAINT_MAP_H

#include "order/region.h"
#include "runtime/taint.h"

/* A run reads this without the lock, to learn that it has nothing to do. */
typedef struct taint_map *_Atomic taint_map_ref;

/* How many maps are not null. */
extern atomic_uint ot_taint_map_count;

struct taint_list {
    ARRAY(struct taint *) taints; /* holds references */
};

/* These two give false if memory has run out. */
/* Gives the join of all taints in the region, with no reference. */
bool ot_taint_map_read(taint_map_ref *ref, const struct region *region, struct taint **taint);
/* Unless it is null, `replaced` gains the taints that the region had. */
bool ot_taint_map_write(taint_map_ref *ref, const struct region *region, struct taint *taint,
                        struct taint_list *replaced);
/* Fills those bytes of the region that depend on a failure. */
void ot_taint_map_poison(taint_map_ref *ref, const struct region *region, unsigned char *memory);
void ot_taint_map_clear(taint_map_ref *ref);

/* Sets every bit of a region of the host's memory, which makes a NaN of any float. */
void ot_poison_region(unsigned char *memory, const struct region *region);

#endif
