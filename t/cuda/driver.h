/* What the back end's tests ask of the driver that it has loaded, which may be the stand-in. */
#ifndef T_CUDA_DRIVER_H
#define T_CUDA_DRIVER_H

#include "cuda/standin/control.h"
#include "interop/cuda_call.h"
#include "support/tap.h"

/* Null if the driver has no such function. */
#define IN_DRIVER(name) ((__typeof__(name) *)find_in_driver(QUOTED(name)))

static inline bool is_standin(void)
{
    return IN_DRIVER(standin_take);
}

static inline void forget_tallies(void)
{
    for (int tally = TALLY_REFUSALS + 1; is_standin() && tally < TALLIES; tally++)
        IN_DRIVER(standin_take)((enum standin_tally)tally);
}

static inline void expect_tally(enum standin_tally tally, int64_t wanted, const char *name)
{
    if (is_standin())
        tap_equal(IN_DRIVER(standin_take)(tally), wanted, name);
    else
        tap_skip("only the stand-in counts calls");
}

#endif
