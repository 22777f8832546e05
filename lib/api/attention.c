/* Scaled dot-product attention: its shape and dtype rules. */
#include "api/call.h"

#include <inttypes.h>
#include <math.h>

/* The last three axes of a tensor. One of rank 2 has a single head. */
struct heads {
    int64_t count, length, width;
};

struct attention_shape {
    struct heads q, k, v;
    struct geometry scores; /* [..., heads, queries, keys] */
};

static struct heads heads_of(optrace_tensor handle)
{
    const struct geometry *geometry = &tensor_of(handle)->geometry;
    const int64_t *end = geometry->shape + geometry->rank;
    return (struct heads){geometry->rank > 2 ? end[-3] : 1, end[-2], end[-1]};
}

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
                       struct attention_shape *shape)
{
    if (!check_operand(q, "q") || !check_operand(k, "k") || !check_operand(v, "v"))
        return false;
    *shape =
        (struct attention_shape){heads_of(q), heads_of(k), heads_of(v), tensor_of(q)->geometry};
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

/* Gives [..., count, length, width] from a tensor of any such last three axes. */
static optrace_tensor regrouped(optrace_tensor a, struct heads heads)
{
    struct geometry shape = tensor_of(a)->geometry;
    if (shape.rank == 2)
        return a;
    int64_t *end = shape.shape + shape.rank;
    end[-3] = heads.count, end[-2] = heads.length, end[-1] = heads.width;
    return optrace_reshape(a, shape.rank, shape.shape);
}

static optrace_tensor grouped_product(optrace_tensor a, optrace_tensor b)
{
    if (ot_failed())
        return a;
    struct heads left = heads_of(a), right = heads_of(b);
    struct heads stacked = {right.count, left.count / right.count * left.length, left.width};
    optrace_tensor product = optrace_matmul(regrouped(a, stacked), b);
    return ot_failed() ? product
                       : regrouped(product, (struct heads){left.count, left.length, right.width});
}

optrace_tensor ot_op_attention(optrace_tensor q, optrace_tensor k, optrace_tensor v,
                               optrace_tensor mask, bool causal, double scale)
{
    struct attention_shape shape;
    if (!find_shape(q, k, v, &shape) || (mask.id && !check_mask(mask, &shape.scores)))
        return (optrace_tensor){0};
    q = ot_autocast(q), k = ot_autocast(k), v = ot_autocast(v);
    optrace_dtype dtype = optrace_dtype_of(q);
    optrace_dtype work = dtype_computed(
        dtype_promote(dtype, dtype_promote(optrace_dtype_of(k), optrace_dtype_of(v))));
    struct geometry result = shape.scores;
    result.shape[result.rank - 1] = shape.v.width;
    if (!geometry_elements(&result) || !shape.k.length)
        return optrace_zeros(dtype, result.rank, result.shape);

    optrace_scope exact = optrace_enter_autocast(false);
    optrace_tensor hidden = optrace_scalar(-INFINITY);
    optrace_tensor scores = optrace_mul(
        grouped_product(optrace_cast(q, work), optrace_transpose(optrace_cast(k, work), -1, -2)),
        optrace_scalar(scale));
    if (mask.id && tensor_of(mask)->dtype == OPTRACE_BOOL)
        scores = optrace_where(mask, scores, hidden);
    else if (mask.id)
        scores = optrace_add(scores, optrace_cast(mask, work));
    if (causal) {
        optrace_tensor last = optrace_add(ot_iota(2, (int64_t[]){shape.q.length, 1}),
                                          optrace_scalar_int(shape.k.length - shape.q.length));
        scores = optrace_where(optrace_le(ot_iota(1, &shape.k.length), last), scores, hidden);
    }
    optrace_tensor weights = optrace_where(optrace_eq(optrace_amax(scores, -1), hidden),
                                           optrace_scalar(0), optrace_softmax(scores, -1));
    optrace_tensor mixed = grouped_product(weights, optrace_cast(v, work));
    optrace_exit(exact);
    return optrace_cast(mixed, dtype);
}
