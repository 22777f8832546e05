/* The gradients of attention. Their kernels have no derivative, so plain ops take their place where
 * a transform follows them, as in forward mode or at a higher order. */
#include "api/plain_attention.h"
#include "graph/attention.h"
#include "trace/level.h"

static bool is_differentiated(const struct attention_call *call, optrace_tensor grad)
{
    const optrace_tensor tensors[] = {grad, call->q, call->k, call->v, call->mask};
    for (size_t i = 0; i < COUNT_OF(tensors); i++)
        if (tensors[i].id && ot_is_transformed(current_context(), tensor_of(tensors[i])))
            return true;
    return false;
}

static optrace_tensor delta_of(const struct attention_call *call, optrace_tensor grad,
                               optrace_tensor attended)
{
    optrace_dtype dtype =
        attention_dtype(tensor_of(call->q), tensor_of(call->k), tensor_of(call->v));
    grad = optrace_cast(grad, dtype);
    return optrace_sum(optrace_mul(grad, optrace_cast(attended, dtype)), -1);
}

optrace_tensor ot_op_gradient_of_queries(optrace_tensor grad, optrace_tensor q, optrace_tensor k,
                                         optrace_tensor v, optrace_tensor mask, bool causal,
                                         double scale, optrace_tensor attended)
{
    struct attention_call call = {q, k, v, mask, scale, causal};
    if (!is_differentiated(&call, grad))
        return ot_attention_query_gradient(q, k, v, mask, causal, scale, grad,
                                           delta_of(&call, grad, attended));
    /* Nothing reads the statistics. */
    return ot_plain_attention_gradients(&call, grad).q;
}

optrace_tensor ot_op_gradient_of_keys(optrace_tensor grad, optrace_tensor q, optrace_tensor k,
                                      optrace_tensor v, optrace_tensor mask, bool causal,
                                      double scale, optrace_tensor attended,
                                      optrace_tensor of_queries)
{
    struct attention_call call = {q, k, v, mask, scale, causal};
    if (is_differentiated(&call, grad)) {
        struct attention_gradients gradients = ot_plain_attention_gradients(&call, grad);
        return optrace_cat(2, (optrace_tensor[]){gradients.k, gradients.v}, -1);
    }
    optrace_tensor statistics =
        optrace_narrow(of_queries, -1, heads_of(q).width, ATTENTION_STATISTIC_COUNT);
    return ot_attention_key_gradient(q, k, v, mask, causal, scale, grad,
                                     delta_of(&call, grad, attended), statistics);
}

optrace_tensor ot_op_gradient_of_scores(optrace_tensor grad, optrace_tensor q, optrace_tensor k,
                                        optrace_tensor v, optrace_tensor mask, bool causal,
                                        double scale)
{
    return ot_plain_attention_gradients(&(struct attention_call){q, k, v, mask, scale, causal},
                                        grad)
        .mask;
}
