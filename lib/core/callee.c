#include "core/callee.h"

void ot_callee_init(struct callee *callee, void (*destroy)(struct callee *callee))
{
    static atomic_uint_least64_t last_serial;
    atomic_init(&callee->references, 1);
    callee->serial = ++last_serial;
    callee->destroy = destroy;
}

void ot_callee_release(struct callee *callee)
{
    if (atomic_fetch_sub_explicit(&callee->references, 1, memory_order_acq_rel) == 1)
        callee->destroy(callee);
}
