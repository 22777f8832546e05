/* A lock of one word, for objects that are many and are held only briefly. It is free when zeroed,
 * and costs one atomic instruction where a mutex costs two. */
#ifndef OT_CORE_LATCH_H
#define OT_CORE_LATCH_H

#include "core/diagnostic.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

struct latch {
    atomic_uintptr_t holder;
};

/* Gives way to other threads, for longer as `attempt` grows. */
void ot_back_off(unsigned attempt);

static inline bool latch_is_mine(const struct latch *latch)
{
    return atomic_load_explicit(&latch->holder, memory_order_relaxed) == (uintptr_t)pthread_self();
}

static inline bool latch_try(struct latch *latch)
{
    uintptr_t nobody = 0;
    return atomic_compare_exchange_strong_explicit(&latch->holder, &nobody,
                                                   (uintptr_t)pthread_self(), memory_order_acquire,
                                                   memory_order_relaxed);
}

static inline void latch_take(struct latch *latch)
{
    for (unsigned attempt = 0; !latch_try(latch); attempt++)
        ot_back_off(attempt);
}

static inline void latch_drop(struct latch *latch)
{
    atomic_store_explicit(&latch->holder, 0, memory_order_release);
}

#endif
