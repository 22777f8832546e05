/* Good, odd and bad values for each type of argument in the op table. */
#ifndef T_FAULTS_SAMPLES_H
#define T_FAULTS_SAMPLES_H

#include "core/op.h"

#include <optrace.h>

/* One C argument. */
union slot {
    uint64_t id;
    int small; /* enums too */
    bool truth;
    int64_t large;
    size_t bytes;
    double real;
    const void *pointer;
    void (*function)(void);
};

enum verdict {
    GOOD,       /* some op takes it */
    ODD,        /* it may be taken or refused */
    BAD,        /* it must be refused */
    BAD_IF_REAL /* likewise, except in a fake scope, which never looks at it */
};

struct sample {
    enum verdict verdict;
    const char *name;
    const char *kind; /* of the error for a bad one; null for any */
    union slot slots[2];
};

enum { MAX_ARGUMENT_SAMPLES = 32 };

struct samples {
    int count;
    struct sample items[MAX_ARGUMENT_SAMPLES];
};

struct parameter {
    const char *name;
    enum op_type type;
    bool takes_null;
};

/* The handles in a sample belong to the current arena, and the good samples come first.
 * There are none for a type that is not known here. */
void make_samples(const char *op, const struct parameter *parameter, struct samples *samples);
/* Frees what no arena owns, and exits the scopes that were opened as samples. */
void end_samples(void);

/* In native_samples.c. The driver's objects are made once, between these two. */
void start_native_samples(void);
void stop_native_samples(void);
/* False for an op that takes or gives another back end's objects. */
bool is_for_this_back_end(const char *op);
void delete_dlpack(const void *managed, bool is_versioned);

/* The formula that a scalar op is called in, and the call that its handler was given. */
extern struct formula_setting {
    optrace_expr real, whole, truth; /* its inputs, each 4 by 4 */
    optrace_expr stale;              /* from an earlier formula */
    const optrace_expr_call *call;
} formula_setting;

/* The rest is for the files that make samples. */
#define ADD(verdict, name, kind, ...) \
    add_sample((struct sample){verdict, name, kind, {__VA_ARGS__}})
#define ADD_GOOD(...) ADD(GOOD, "a good one", NULL, __VA_ARGS__)
#define ADD_ODD(name, ...) ADD(ODD, name, NULL, __VA_ARGS__)
#define ADD_BAD(name, kind, ...) ADD(BAD, name, kind, __VA_ARGS__)
#define FUNCTION(name)                     \
    {                                      \
        .function = (void (*)(void))(name) \
    }

void add_sample(struct sample sample);
/* A list of two handles, which lasts until end_samples. */
const void *pair_of(uint64_t first, uint64_t second);
/* `live` is of the right kind. */
void add_false_handles(uint64_t live, uint64_t other_kind, bool takes_null);
void add_false_lists(const void *items, bool is_rank);
void add_choices(int first, int second);
/* These give false if the parameter needs the plain samples of its type too. */
bool add_code_samples(const char *op, const struct parameter *parameter);
bool add_native_samples(const char *op, const struct parameter *parameter);
bool add_file_samples(const char *op, const struct parameter *parameter);
bool add_transform_samples(const char *op, const struct parameter *parameter);
void end_transform_samples(void);
void end_code_samples(void);
void end_file_samples(void);

#endif
