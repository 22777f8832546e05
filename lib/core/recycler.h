/* A thread's spare blocks of one small size, for the objects that every recorded op makes. */
#ifndef OT_CORE_RECYCLER_H
#define OT_CORE_RECYCLER_H

#include "core/memory.h"

enum { RECYCLED_BYTES = 192 };

/* Recycling would hide a use after free from the sanitizer. */
#ifdef HAS_ADDRESS_SANITIZER
enum { MAX_RECYCLED = 0 };
#else
enum { MAX_RECYCLED = 16384 };
#endif

struct spare_block {
    struct spare_block *next;
};

struct recycler {
    struct spare_block *first;
    int count;
};

extern _Thread_local struct recycler ot_recycler;

/* The kernels of a large trace push its blocks out of the cache between two uses. A prefetch never
 * faults, so the block may be null. */
static inline void prefetch_block(const void *block)
{
    for (uintptr_t at = 0; at < RECYCLED_BYTES; at += 64)
        __builtin_prefetch(
            (const void *)((uintptr_t)block + at)); /* NOLINT(performance-no-int-to-ptr) */
}

static inline void *recycler_take_from(struct recycler *recycler)
{
    struct spare_block *block = recycler->first;
    if (!block)
        return ot_alloc(RECYCLED_BYTES);
    *recycler = (struct recycler){block->next, recycler->count - 1};
    prefetch_block(block->next);
    return block;
}

static inline void recycler_give_to(struct recycler *recycler, void *block)
{
    if (recycler->count >= MAX_RECYCLED) {
        ot_free(block);
        return;
    }
    struct spare_block *given = block;
    given->next = recycler->first;
    *recycler = (struct recycler){given, recycler->count + 1};
}

/* These look the thread's recycler up, which takes a call to the dynamic linker. */
static inline void *recycler_take(void)
{
    return recycler_take_from(held_in_register(&ot_recycler));
}

static inline void recycler_give(void *block)
{
    recycler_give_to(held_in_register(&ot_recycler), block);
}

void ot_recycler_leave_thread(void);

#endif
