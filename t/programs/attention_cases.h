/* Inputs for attention, with its result and its gradients as plain C computes them in doubles. */
#ifndef T_PROGRAMS_ATTENTION_CASES_H
#define T_PROGRAMS_ATTENTION_CASES_H

#include <optrace.h>

/* Each hides a third of the scores, and all of those of the first query or batch. */
enum mask_kind { MASK_NONE, MASK_BOOL, MASK_ADDED, MASK_OF_KEYS };

struct attention_case {
    const char *name;
    int batches, heads, key_heads, queries, keys, width, value_width;
    optrace_dtype dtype, key_dtype;
    enum mask_kind mask;
    bool causal, is_differentiated;
    bool
        is_cache; /* each tensor is the start of a longer one of NaNs, whose heads are transposed */
};

/* The tensor at RESULT is a gradient for it. */
enum attention_part { Q, K, V, MASK, RESULT, ATTENTION_PARTS };

struct attention_data {
    optrace_tensor tensors[ATTENTION_PARTS];
    double *values[ATTENTION_PARTS];
    double *wanted[ATTENTION_PARTS]; /* the inputs' gradients, and the result */
};

struct attention_case random_attention_case(uint64_t seed);
struct attention_data make_attention_data(const struct attention_case *test, uint64_t seed);
void free_attention_data(struct attention_data *data);
optrace_tensor attend(const struct attention_case *test, const optrace_tensor *inputs);
/* A difference is printed as a TAP note. */
bool matches_reference(const struct attention_case *test, const struct attention_data *data,
                       optrace_tensor got, enum attention_part part);

#endif
