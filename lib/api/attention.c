/* Scaled dot-product attention: its shape and dtype rules, and its nodes. */
#include "api/call.h"

#include "api/plain_attention.h"
#include "graph/attention.h"

#include <string.h>

struct attention_sizes {
    struct heads q, k, v;
    struct geometry scores; /* [..., heads, queries, keys] */
};

static bool check_operand(optrace_tensor handle, const char *name)
{
    const struct tensor *tensor = tensor_of(handle);
    if (!dtype_is_float(tensor->dtype))
        return ot_fail(FAIL_DTYPE, "%s is %s, not a float", name, ot_dtype_name(tensor->dtype));
    return tensor->geometry.rank >= 2 ||
           ot_fail(FAIL_SHAPE, "%s has the shape %s, but needs axes for a length and a width", name,
                   SHAPE_OF(tensor->geometry));
}

static bool broadcast_batches(struct geometry *scores, optrace_tensor handle)
{
    struct geometry batches = tensor_of(handle)->geometry;
    for (int axis = batches.rank > 2 ? batches.rank - 3 : 0; axis < batches.rank; axis++)
        batches.shape[axis] = 1;
    return ot_broadcast_shape(&scores->rank, scores->shape, &batches);
}

static bool find_shape(optrace_tensor q, optrace_tensor k, optrace_tensor v,
                       struct attention_sizes *shape)
{
    if (!check_operand(q, "q") || !check_operand(k, "k") || !check_operand(v, "v"))
        return false;
    *shape =
        (struct attention_sizes){heads_of(q), heads_of(k), heads_of(v), tensor_of(q)->geometry};
    shape->scores.shape[shape->scores.rank - 1] = shape->k.length;
    const char *rule = NULL;
    if (shape->q.width != shape->k.width)
        rule = "q and k must have one width";
    else if (shape->k.length != shape->v.length || shape->k.count != shape->v.count)
        rule = "k and v must have one length, and as many heads";
    else if (shape->k.count ? shape->q.count % shape->k.count : shape->q.count)
        rule = "the number of k's heads must divide that of q's";
    else if (!broadcast_batches(&shape->scores, k) || !broadcast_batches(&shape->scores, v))
        rule = "the axes before the heads must broadcast";
    return !rule ||
           ot_fail_with_hint(FAIL_SHAPE, rule, "the shapes %s, %s and %s do not fit",
                             SHAPE_OF(tensor_of(q)->geometry), SHAPE_OF(tensor_of(k)->geometry),
                             SHAPE_OF(tensor_of(v)->geometry));
}

static bool check_mask(optrace_tensor handle, const struct geometry *scores)
{
    const struct tensor *mask = tensor_of(handle);
    struct geometry expanded = mask->geometry;
    if (dtype_is_integer(mask->dtype))
        return ot_fail(FAIL_DTYPE, "the mask is %s, not bool or a float",
                       ot_dtype_name(mask->dtype));
    return ot_geometry_expand(&expanded, scores->rank, scores->shape) ||
           ot_fail(FAIL_SHAPE, "the mask's shape %s does not broadcast to that of the scores, %s",
                   SHAPE_OF(mask->geometry), SHAPE_OF(*scores));
}

/* Gives it the batch axes of the scores, and an axis for the heads. */
static optrace_tensor with_batches(optrace_tensor a, const struct geometry *scores,
                                   struct heads heads)
{
    int rank = scores->rank < 3 ? 3 : scores->rank;
    int64_t shape[OPTRACE_MAX_RANK];
    memcpy(shape, scores->shape, (size_t)(rank - 3) * sizeof *shape);
    shape[rank - 3] = heads.count, shape[rank - 2] = heads.length, shape[rank - 1] = heads.width;
    return optrace_expand(a, rank, shape);
}

optrace_tensor ot_op_attention(optrace_tensor q, optrace_tensor k, optrace_tensor v,
                               optrace_tensor mask, bool causal, double scale)
{
    struct attention_sizes shape;
    if (!find_shape(q, k, v, &shape) || (mask.id && !check_mask(mask, &shape.scores)))
        return (optrace_tensor){0};
    q = ot_autocast(q), k = ot_autocast(k), v = ot_autocast(v);
    struct geometry result = shape.scores;
    result.shape[result.rank - 1] = shape.v.width;
    if (!geometry_elements(&result) || !shape.k.length)
        return optrace_zeros(optrace_dtype_of(q), result.rank, result.shape);

    struct attention_call call = {
        .q = with_batches(q, &result, shape.q), .causal = causal, .scale = scale};
    call.k = with_batches(k, &result, shape.k);
    call.v = with_batches(v, &result, shape.v);
    if (mask.id)
        call.mask = with_batches(mask, &result,
                                 (struct heads){shape.q.count, shape.q.length, shape.k.length});
    if (ot_failed())
        return (optrace_tensor){0};
    bool fits = shape.q.width && shape.q.width <= MAX_ATTENTION_WIDTH &&
                shape.v.width <= MAX_ATTENTION_WIDTH;
    optrace_tensor mixed =
        fits ? ot_fused_attention(call.q, call.k, call.v, call.mask, causal, scale)
             : ot_plain_attention(&call);
    return result.rank == 2 ? optrace_squeeze(mixed, 0) : mixed;
}

/* `operands` has a gap for the scale, and room for the mask at its end. */
static optrace_tensor record(struct context *context, enum op op, struct tensor **operands,
                             int count, struct tensor *mask, bool causal, double scale)
{
    const struct tensor *q = operands[ATTENTION_Q], *k = operands[ATTENTION_K],
                        *v = operands[ATTENTION_V];
    struct attention_constants constants = {.pieces = 1, .is_causal = causal, .has_mask = mask};
    struct tensor factor = {.dtype = OPTRACE_F64, .view = NO_INDEX, .value.real = scale};
    operands[ATTENTION_SCALE] = &factor;
    operands[count] = mask;
    struct request request = {.op = op,
                              .dtype = attention_dtype(q, k, v),
                              .operand_count = count + constants.has_mask,
                              .operands = operands,
                              .constants = &constants,
                              .constant_bytes = sizeof constants};
    struct geometry result = op == OP_ATTENTION_KEY_GRADIENT ? k->geometry : q->geometry;
    int64_t *width = &result.shape[result.rank - 1],
            value_width = v->geometry.shape[result.rank - 1];
    *width = op == OP_FUSED_ATTENTION          ? value_width
             : op == OP_ATTENTION_KEY_GRADIENT ? *width + value_width
                                               : *width + ATTENTION_STATISTIC_COUNT;
    struct tensor *made =
        ot_compute(context, &request, op == OP_FUSED_ATTENTION ? q->dtype : request.dtype,
                   result.rank, result.shape);
    operands[ATTENTION_SCALE] = NULL;
    return handle_of(made);
}

optrace_tensor ot_op_fused_attention(struct context *context, struct tensor *q, struct tensor *k,
                                     struct tensor *v, struct tensor *mask, bool causal,
                                     double scale)
{
    struct tensor *operands[ATTENTION_OPERANDS + 1] = {q, k, v};
    return record(context, OP_FUSED_ATTENTION, operands, ATTENTION_GRADIENT, mask, causal, scale);
}

optrace_tensor ot_op_attention_query_gradient(struct context *context, struct tensor *q,
                                              struct tensor *k, struct tensor *v,
                                              struct tensor *mask, bool causal, double scale,
                                              struct tensor *gradient, struct tensor *delta)
{
    struct tensor *operands[ATTENTION_OPERANDS + 1] = {q, k, v, NULL, gradient, delta};
    return record(context, OP_ATTENTION_QUERY_GRADIENT, operands, ATTENTION_STATISTICS, mask,
                  causal, scale);
}

optrace_tensor ot_op_attention_key_gradient(struct context *context, struct tensor *q,
                                            struct tensor *k, struct tensor *v, struct tensor *mask,
                                            bool causal, double scale, struct tensor *gradient,
                                            struct tensor *delta, struct tensor *statistics)
{
    struct tensor *operands[ATTENTION_OPERANDS + 1] = {q, k, v, NULL, gradient, delta, statistics};
    return record(context, OP_ATTENTION_KEY_GRADIENT, operands, ATTENTION_OPERANDS, mask, causal,
                  scale);
}
