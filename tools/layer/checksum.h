/* Checksums of the program's memory. */
#ifndef OT_LAYER_CHECKSUM_H
#define OT_LAYER_CHECKSUM_H

#include "core/region.h"

#include <stdbool.h>

/* The region's offset is an address, and all of it can be read. */
uint64_t ot_checksum(const struct region *region);
/* The memory may have been unmapped since, which is a change too. Needs the layer's lock. */
bool ot_has_changed(const struct region *region, uint64_t checksum);

#endif
