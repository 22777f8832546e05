/* The process-wide counters. */
#ifndef OT_CORE_COUNTER_H
#define OT_CORE_COUNTER_H

#include <stdatomic.h>
#include <stdint.h>

#define COUNTERS(X)                       \
    X(KERNEL_LAUNCHES, "kernel_launches") \
    X(KERNELS_BUILT, "kernels_built")     \
    X(TRACES, "traces")                   \
    X(PLANS, "plans")                     \
    X(CACHE_HITS, "cache_hits")           \
    X(GRAPH_BREAKS, "graph_breaks")       \
    X(RACES, "races")                     \
    X(HELD_BYTES, "held_bytes")           \
    X(PEAK_BYTES, "peak_bytes")

enum counter {
#define X(id, name) COUNTER_##id,
    COUNTERS(X)
#undef X
        COUNTER_COUNT
};

extern const char *const ot_counter_names[COUNTER_COUNT];
extern _Atomic int64_t ot_counters[COUNTER_COUNT];

static inline void counter_add(enum counter counter, int64_t amount)
{
    atomic_fetch_add_explicit(&ot_counters[counter], amount, memory_order_relaxed);
}

static inline int64_t counter_value(enum counter counter)
{
    return atomic_load_explicit(&ot_counters[counter], memory_order_relaxed);
}

#endif
