/* Code of the user's that a node calls. Keys name it by its serial number, and they and plans hold
 * references. Each sort of callee is a struct that starts with this one. */
#ifndef OT_CORE_CALLEE_H
#define OT_CORE_CALLEE_H

#include <stdatomic.h>
#include <stdint.h>

struct callee {
    atomic_uint references;
    uint64_t serial; /* never used again */
    const char *name;
    void (*destroy)(struct callee *callee);
};

/* The caller holds the one reference. */
void ot_callee_init(struct callee *callee, void (*destroy)(struct callee *callee));
void ot_callee_release(struct callee *callee);

static inline struct callee *callee_retain(struct callee *callee)
{
    atomic_fetch_add_explicit(&callee->references, 1, memory_order_relaxed);
    return callee;
}

#endif
