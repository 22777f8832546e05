/* Names bytes of a storage by the indices of the tensor that it was made for. */
#ifndef OT_CORE_INDICES_H
#define OT_CORE_INDICES_H

#include "core/dtype.h"
#include "core/geometry.h"
#include "core/region.h"

enum { MAX_NAMED_AXES = 4 };

/* Every storage has one, so it is small. A shape that does not fit counts as a vector. */
struct compact_shape {
    uint8_t element_bytes; /* 0 if nothing is known */
    uint8_t rank;
    uint32_t sizes[MAX_NAMED_AXES - 1]; /* of the axes after the first */
};

static inline void compact_shape_set(struct compact_shape *compact, optrace_dtype dtype, int rank,
                                     const int64_t *shape)
{
    compact->element_bytes = (uint8_t)dtype_bytes(dtype);
    rank = rank > MAX_NAMED_AXES ? 1 : rank;
    compact->rank = (uint8_t)rank;
    for (int axis = 1; axis < rank; axis++) {
        compact->sizes[axis - 1] = (uint32_t)shape[axis];
        if (shape[axis] > UINT32_MAX)
            compact->rank = 1;
    }
}

struct indices_text {
    char string[220];
};

/* "row 3, columns 1 to 62". Empty for a tensor with no axes. */
struct indices_text ot_indices_text(const struct compact_shape *shape, struct shared_bytes bytes);

#endif
