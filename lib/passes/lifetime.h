/* When a storage of the graph's own holds data, in terms of the order of the streams. */
#ifndef OT_PASSES_LIFETIME_H
#define OT_PASSES_LIFETIME_H

#include "core/index_map.h"
#include "core/target.h"
#include "order/clock.h"
#include "size/size.h"

enum { MAX_ENDS = 4 };

/* Offsets in a shared buffer are multiples of this. */
enum { PACKING_ALIGNMENT = 256 };

struct moment {
    uint32_t stream, tick;
};

struct lifetime {
    int64_t bytes;    /* for which it is packed */
    struct size size; /* its bytes if they vary, or else 0 */
    const struct target *device;
    bool is_result; /* it keeps its buffer, which so has just its size */

    uint32_t first_launch, last_launch; /* in the order of the list */
    /* Launches of one line each come after the one before. NO_INDEX if it is used in several. */
    uint32_t line;
    struct moment start;
    const struct vclock *before_start; /* what its first stream had waited for; may be null */
    bool is_shared;                    /* some access does not come after the start */
    bool never_ends;                   /* as far as is known */
    int end_count;
    struct moment ends[MAX_ENDS]; /* each stream's last access */

    /* Set by packing: the lifetime whose index stands for its buffer, and where it lies there. */
    uint32_t buffer;
    int64_t offset;
    struct size place;      /* the offset at any size, in units of the alignment */
    struct lifetime *above; /* the packer's own */
};

/* For a moment at an earlier launch: whether it comes before every access. */
static inline bool lifetime_starts_after(const struct lifetime *lifetime, struct moment moment)
{
    return !lifetime->is_shared &&
           (moment.stream == lifetime->start.stream ||
            (lifetime->before_start &&
             moment.tick <= vclock_get(lifetime->before_start, moment.stream)));
}

/* Whether every access of `a` comes before every access of `b`. */
static inline bool lifetime_precedes(const struct lifetime *a, const struct lifetime *b)
{
    if (a->last_launch >= b->first_launch || a->never_ends)
        return false;
    for (int i = 0; i < a->end_count; i++)
        if (!lifetime_starts_after(b, a->ends[i]))
            return false;
    return true;
}

/* They are in the order of their first launches. Gives each a buffer and an offset, so that the
 * buffers are small together. Two share bytes only if one precedes the other, and a buffer only if
 * no two of their accesses can run at once. */
bool ot_pack_lifetimes(struct lifetime *lifetimes, uint32_t count);

#endif
