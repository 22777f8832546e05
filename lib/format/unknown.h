/* What is not known about a program's tensors while some of its symbols have no value.
 *
 * The calls are made with placeholders. A range that depends on one is widened to its whole axis,
 * and stays so in the views that are made from it. */
#ifndef OT_FORMAT_UNKNOWN_H
#define OT_FORMAT_UNKNOWN_H

#include "format/interpreter.h"
#include "order/region.h"

struct unknown {
    uint8_t open_axes; /* a bit for each axis whose length may depend on a placeholder */
    bool is_skewed;    /* a reshape has made positions depend on one too */
    bool is_frozen;    /* the slack alone bounds it, and all its views */
    uint32_t slack;    /* 0 if its elements are exactly known, else an index plus 1 */
};

struct unknowns {
    const struct interpreter *interpreter;
    struct unknown *of_name; /* null if every symbol is known */
    /* For a wide view: the axes that count whole, and its offset with all of those at 0. */
    ARRAY(struct geometry) slacks;
};

bool ot_unknowns_begin(struct unknowns *unknowns, const struct interpreter *interpreter);
/* For a statement's named result. `base` is its first argument if the result is a view of that. */
bool ot_unknowns_follow(struct unknowns *unknowns, const struct statement *statement,
                        const struct tensor *result, const struct tensor *base);
/* The bytes that a tensor may hold. True if that is wider than it may really be. */
bool ot_unknowns_region(const struct unknowns *unknowns, uint32_t name, const struct tensor *tensor,
                        struct region *region);
void ot_unknowns_release(struct unknowns *unknowns);

static inline bool unknowns_have_open_size(const struct unknowns *unknowns, uint32_t name)
{
    return unknowns->of_name && unknowns->of_name[name].open_axes;
}

#endif
