/* A compiled function: a body and, if that may be skipped, the variants that it has been traced
 * into. */
#ifndef OT_FUNCTION_FUNCTION_H
#define OT_FUNCTION_FUNCTION_H

#include "function/closure.h"
#include "function/variant.h"

enum { MAX_VARIANTS = 32, MAX_VALUES = 1 << 16, FUNCTION_NAME_BYTES = 64 };

/* What the latest run of the body came to. */
struct body_report {
    int graphs;
    int64_t launches;
    bool has_run, has_joined; /* an outer trace, or a fake scope, so that it ran nothing itself */
    struct break_list breaks;
};

struct function {
    atomic_uint references;
    uint64_t id;
    char name[FUNCTION_NAME_BYTES];
    optrace_body *body;
    struct closure *closure; /* or null */
    uint32_t inputs, outputs;
    atomic_bool is_full_graph, skips_body;

    pthread_mutex_t lock;                   /* guards the rest */
    struct variant *variants[MAX_VARIANTS]; /* the latest used comes first */
    int variant_count;
    struct freedom *freedoms; /* for each input */
    bool has_warned;
    struct body_report report;
    struct explanation *explanation;
};

struct function_call {
    struct context *context;
    struct function *function;
    const optrace_value *in;
    optrace_value *out;
    const void *config;
    size_t config_bytes;
};

static inline struct function *function_retain(struct function *function)
{
    function->references++;
    return function;
}

void ot_function_release(struct function *function);

bool ot_check_value_count(int count, const char *parameter);
bool ot_check_values(const optrace_value *values, uint32_t count);

/* In tracing.c. These are called without the lock, and `why` may be null. */
void ot_run_body(const struct function_call *call);
/* Also keeps what optrace_explain shows. */
void ot_run_and_report_body(const struct function_call *call);
/* `why` tells how the variants failed. */
void ot_trace_body(const struct function_call *call, const struct text *why);
/* Fails unless the body makes the calls that the variant does. */
void ot_verify_body(const struct function_call *call, const struct variant *variant);
/* Tells the planner which sizes change from call to call. */
void ot_hint_free_sizes(const struct function_call *call);

/* In explain.c. Takes null. */
void ot_explanation_free(struct explanation *explanation);

#endif
