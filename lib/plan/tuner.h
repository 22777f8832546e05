/* Times kernels for the passes, which have no device. */
#ifndef OT_PLAN_TUNER_H
#define OT_PLAN_TUNER_H

#include "plan/plan.h"

enum { MAX_CANDIDATES = 6 };

/* Several ways to do one piece of work. They can run on any data, so they get buffers of their own.
 */
struct tuning {
    char name[KERNEL_NAME_BYTES]; /* the same for work that is much the same */
    uint32_t stream;              /* whose device it is for */
    struct plan
        *plan; /* its launches are the candidates, with no patches; the first is the default */
};

struct tuner {
    /* Gives the number of the launch to keep. */
    bool (*decide)(const struct tuner *tuner, const struct tuning *tuning, uint32_t *best);
};

#endif
