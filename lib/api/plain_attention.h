/* Attention as plain ops, which store the scores. They serve for rows too wide for its kernel, and
 * for a gradient that is differentiated in its turn. */
#ifndef OT_API_PLAIN_ATTENTION_H
#define OT_API_PLAIN_ATTENTION_H

#include "api/call.h"

/* The tensors have one rank, of 3 or more, and the same batch axes. The mask may be null. */
struct attention_call {
    optrace_tensor q, k, v, mask;
    double scale;
    bool causal;
};

/* The last three axes of a tensor. One of rank 2 has a single head. */
struct heads {
    int64_t count, length, width;
};

static inline struct heads heads_of(optrace_tensor handle)
{
    const struct geometry *geometry = &tensor_of(handle)->geometry;
    const int64_t *end = geometry->shape + geometry->rank;
    return (struct heads){geometry->rank > 2 ? end[-3] : 1, end[-2], end[-1]};
}

/* The dtype that attention computes in. */
static inline optrace_dtype attention_dtype(const struct tensor *q, const struct tensor *k,
                                            const struct tensor *v)
{
    return dtype_computed(dtype_promote(q->dtype, dtype_promote(k->dtype, v->dtype)));
}

optrace_tensor ot_plain_attention(const struct attention_call *call);

struct attention_gradients {
    optrace_tensor q, k, v, mask;
};

/* Those that nothing reads are never computed. */
struct attention_gradients ot_plain_attention_gradients(const struct attention_call *call,
                                                        optrace_tensor gradient);

#endif
