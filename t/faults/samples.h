/* Good, odd and bad values for each type of argument in the op table. */
#ifndef T_FAULTS_SAMPLES_H
#define T_FAULTS_SAMPLES_H

#include "core/op.h"

#include <optrace.h>

/* One C argument. */
union slot {
    uint64_t id;
    int small; /* enums too */
    int64_t large;
    size_t bytes;
    double real;
    const void *pointer;
    void (*function)(void);
};

enum verdict {
    GOOD, /* some op takes it */
    ODD,  /* it may be taken or refused */
    BAD   /* it must be refused */
};

struct sample {
    enum verdict verdict;
    const char *name;
    const char *kind; /* of the error for a bad one; null for any */
    union slot slots[2];
};

enum { MOST_SAMPLES = 32 };

struct samples {
    int count;
    struct sample items[MOST_SAMPLES];
};

/* The handles in a sample belong to the current arena, and the good samples come first.
 * There are none for a type that this file does not know. */
void make_samples(const struct op_parameter *parameter, struct samples *samples);
/* Frees what no arena owns, and exits the scopes that were opened as samples. */
void end_samples(void);

#endif
