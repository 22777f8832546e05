/* A lock of one word, for objects that are many and are held only briefly. It is free when zeroed,
 * and costs one atomic instruction where a mutex costs two. */
#ifndef OT_CORE_LATCH_H
#define OT_CORE_LATCH_H

#include "core/diagnostic.h"

#include <stdatomic.h>

struct latch {
    const void *_Atomic holder; /* a thread's ot_call */
};

/* Gives way to other threads, for longer as `attempt` grows. */
void ot_back_off(unsigned attempt);

static inline bool latch_is_mine(const struct latch *latch)
{
    return atomic_load_explicit(&latch->holder, memory_order_relaxed) == &ot_call;
}

static inline bool latch_try(struct latch *latch)
{
    const void *nobody = NULL;
    return atomic_compare_exchange_strong_explicit(&latch->holder, &nobody, &ot_call,
                                                   memory_order_acquire, memory_order_relaxed);
}

static inline void latch_take(struct latch *latch)
{
    for (unsigned attempt = 0; !latch_try(latch); attempt++)
        ot_back_off(attempt);
}

static inline void latch_drop(struct latch *latch)
{
    atomic_store_explicit(&latch->holder, NULL, memory_order_release);
}

#endif
