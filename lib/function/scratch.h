/* Memory for one call: on the stack if little is needed, so that a cache hit allocates nothing. */
#ifndef OT_FUNCTION_SCRATCH_H
#define OT_FUNCTION_SCRATCH_H

#include "core/memory.h"

struct scratch {
    uint64_t *heap;
    uint64_t *next;
    uint64_t stack[320];
};

#define WORDS_FOR(count, type) (((size_t)(count) * sizeof(type) + 7) / 8)

/* After a failure it needs no release. */
static inline bool scratch_init(struct scratch *scratch, size_t words)
{
    bool fits = words <= COUNT_OF(scratch->stack);
    scratch->heap = fits ? NULL : ot_alloc(words * sizeof(uint64_t));
    scratch->next = fits ? scratch->stack : scratch->heap;
    return scratch->next;
}

static inline void *scratch_take(struct scratch *scratch, size_t words)
{
    scratch->next += words;
    return scratch->next - words;
}

static inline void scratch_release(struct scratch *scratch)
{
    if (scratch->heap)
        ot_free(scratch->heap);
}

#endif
