#include "api/plain_attention.h"

#include <math.h>

/* Gives a tensor `count` heads, with as many rows in each as it takes. */
static optrace_tensor regrouped(optrace_tensor a, int64_t count)
{
    if (ot_failed())
        return a;
    struct geometry shape = tensor_of(a)->geometry;
    struct heads heads = heads_of(a);
    shape.shape[shape.rank - 3] = count;
    shape.shape[shape.rank - 2] = heads.count * heads.length / count;
    return optrace_reshape(a, shape.rank, shape.shape);
}

static optrace_tensor transposed(optrace_tensor a)
{
    return optrace_transpose(a, -1, -2);
}

/* Of rows for each query, and a matrix for each group of heads. */
static optrace_tensor times_shared(const struct attention_call *call, optrace_tensor rows,
                                   optrace_tensor shared)
{
    return regrouped(optrace_matmul(regrouped(rows, heads_of(call->k).count), shared),
                     heads_of(call->q).count);
}

/* The sum of the outer products of the rows, over each group of heads. */
static optrace_tensor over_groups(const struct attention_call *call, optrace_tensor a,
                                  optrace_tensor b)
{
    int64_t groups = heads_of(call->k).count;
    a = transposed(regrouped(a, groups));
    return optrace_matmul(a, regrouped(b, groups));
}

static optrace_tensor widened(const struct attention_call *call, optrace_tensor a)
{
    optrace_dtype dtype =
        attention_dtype(tensor_of(call->q), tensor_of(call->k), tensor_of(call->v));
    return tensor_of(a)->dtype == dtype ? a : optrace_cast(a, dtype);
}

static optrace_tensor weights_of(const struct attention_call *call)
{
    int64_t queries = heads_of(call->q).length, keys = heads_of(call->k).length;
    optrace_tensor hidden = optrace_scalar(-INFINITY), zero = optrace_scalar(0),
                   q = widened(call, call->q);
    optrace_tensor scores = times_shared(call, q, transposed(widened(call, call->k)));
    scores = optrace_mul(scores, optrace_scalar(call->scale));
    if (call->mask.id && tensor_of(call->mask)->dtype == OPTRACE_BOOL)
        scores = optrace_where(call->mask, scores, hidden);
    else if (call->mask.id)
        scores = optrace_add(scores, widened(call, call->mask));
    if (call->causal) {
        optrace_tensor last = ot_iota(2, (int64_t[]){queries, 1});
        last = optrace_add(last, optrace_scalar_int(keys - queries));
        scores = optrace_where(optrace_le(ot_iota(1, &keys), last), scores, hidden);
    }
    /* The inner choice keeps a NaN out of the gradient. */
    optrace_tensor sees_nothing = optrace_eq(optrace_amax(scores, -1), hidden);
    return optrace_where(sees_nothing, zero,
                         optrace_softmax(optrace_where(sees_nothing, zero, scores), -1));
}

optrace_tensor ot_plain_attention(const struct attention_call *call)
{
    optrace_scope unrounded = optrace_enter_autocast(false);
    optrace_tensor weights = weights_of(call);
    optrace_tensor mixed = times_shared(call, weights, widened(call, call->v));
    optrace_exit(unrounded);
    return optrace_cast(mixed, tensor_of(call->q)->dtype);
}

struct attention_gradients ot_plain_attention_gradients(const struct attention_call *call,
                                                        optrace_tensor gradient)
{
    optrace_scope unrounded = optrace_enter_autocast(false);
    optrace_tensor weights = weights_of(call);
    gradient = widened(call, gradient);
    optrace_tensor of_weights = times_shared(call, gradient, transposed(widened(call, call->v)));
    optrace_tensor delta = optrace_sum(optrace_mul(weights, of_weights), -1);
    struct attention_gradients gradients = {
        .mask = optrace_mul(weights, optrace_sub(of_weights, delta))};
    optrace_tensor of_products = optrace_mul(gradients.mask, optrace_scalar(call->scale));
    gradients.q = times_shared(call, of_products, widened(call, call->k));
    gradients.k = over_groups(call, of_products, widened(call, call->q));
    gradients.v = over_groups(call, weights, gradient);
    optrace_exit(unrounded);
    return gradients;
}
