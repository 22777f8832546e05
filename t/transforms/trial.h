/* Checks the transforms of a function against central differences in f64, against each other, and
 * against a loop. */
#ifndef T_TRANSFORMS_TRIAL_H
#define T_TRANSFORMS_TRIAL_H

#include "transforms/support.h"

enum { MAX_INPUTS = 4 };

struct subject {
    const char *name;
    optrace_tensor (*compute)(const optrace_tensor *x, const void *config);
    const char *shapes; /* of the inputs, as in "3x4, 4, 0x2"; "-" has rank 0 */
    double low, high;   /* their elements are drawn from between these */
    const void *config;
};

enum check {
    REVERSE = 1, /* vjp against central differences */
    FORWARD = 2, /* jvp against those, and against vjp */
    SECOND = 4,  /* the gradient of a gradient, in reverse and forward mode */
    MAPPED = 8,  /* vmap against a loop */
    NESTED = 16, /* vmap around and inside vjp, and a checkpoint inside it */
    ALL_CHECKS = 31,
};

/* Gives a test for each subject. They share their traces, since each plan costs a compilation. */
void try_subjects(int count, const struct subject *subjects, const unsigned *checks, uint64_t seed);

#endif
