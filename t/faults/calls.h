/* Calls of any public function with any arguments. list_calls.pl makes them from the op table. */
#ifndef T_FAULTS_CALLS_H
#define T_FAULTS_CALLS_H

#include "core/diagnostic.h"
#include "faults/samples.h"
#include "op_impl.h"

#include <math.h>
#include <string.h>

struct public_call {
    const char *name; /* without the prefix */
    /* Takes a sample for each parameter. True if the result is the one that stands for failure. */
    bool (*call)(const struct sample *const *samples, union slot *result);
    enum op_type returns;
    bool runs_after_errors;
    int parameter_count;
    struct parameter parameters[MAX_OP_PARAMETERS];
};

/* A null name ends it. */
extern const struct public_call public_calls[];

#define TAKE(name, position, part) memcpy(&(name), &samples[position]->slots[part], sizeof(name))
#define GIVE(failure)                       \
    __typeof__(given) failed = failure;     \
    memcpy(outcome, &given, sizeof(given)); \
    return memcmp(&given, &failed, sizeof(given)) == 0
#define GIVE_NOTHING \
    (void)outcome;   \
    return true

#endif
