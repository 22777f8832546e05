/* Matrix products: PyTorch's shape rules on top of the one primitive. */
#include "api/call.h"

optrace_tensor ot_op_batched_product(struct context *context, struct tensor *a, struct tensor *b,
                                     int64_t family)
{
    struct geometry result = a->geometry;
    result.shape[result.rank - 1] = b->geometry.shape[result.rank - 1];
    struct request request = {.op = OP_BATCHED_PRODUCT,
                              .dtype = a->dtype,
                              .operand_count = 2,
                              .operands = (struct tensor *[]){a, b},
                              .constants = &family,
                              .constant_bytes = family ? sizeof family : 0};
    return handle_of(ot_compute(context, &request, a->dtype, result.rank, result.shape));
}

static optrace_tensor with_batches(optrace_tensor matrices, struct geometry result)
{
    result.shape[result.rank - 2] = result.shape[result.rank - 1] = -1;
    return optrace_expand(matrices, result.rank, result.shape);
}

static optrace_tensor multiply(optrace_tensor a, optrace_tensor b, const struct geometry *result,
                               int64_t depth)
{
    int64_t columns = result->shape[result->rank - 1];
    if (depth == 0)
        return optrace_zeros(optrace_dtype_of(a), result->rank, result->shape);
    if (depth == 1)
        return optrace_mul(a, b);
    /* Batches that share b are just more rows, if their strides allow it. */
    if (result->rank > 2 && geometry_elements(result) && optrace_rank(b) == 2) {
        struct geometry stacked = tensor_of(a)->geometry;
        int64_t shape[2] = {geometry_elements(result) / columns, depth};
        if (ot_geometry_reshape(&stacked, 2, shape))
            return optrace_reshape(ot_batched_product(optrace_reshape(a, 2, shape), b, 0),
                                   result->rank, result->shape);
    }
    a = with_batches(a, *result);
    return ot_batched_product(a, with_batches(b, *result), 0);
}

static bool product_shape(struct geometry a, struct geometry b, struct geometry *result,
                          int64_t *depth)
{
    if (a.rank == 0 || b.rank == 0)
        return false;
    if (a.rank == 1)
        ot_geometry_insert_axis(&a, 0);
    if (b.rank == 1)
        ot_geometry_insert_axis(&b, 1);
    *depth = a.shape[a.rank - 1];
    if (b.shape[b.rank - 2] != *depth)
        return false;
    a.shape[a.rank - 1] = b.shape[b.rank - 2] = 1;
    *result = a;
    return ot_broadcast_shape(&result->rank, result->shape, &b);
}

static bool check_operands(const struct tensor *a, const struct tensor *b, struct geometry *result,
                           int64_t *depth)
{
    if (!product_shape(a->geometry, b->geometry, result, depth))
        return ot_fail_with_hint(
            FAIL_SHAPE, "a's columns must equal b's rows, and the axes before them must broadcast",
            "the shapes %s and %s cannot be multiplied", SHAPE_OF(a->geometry),
            SHAPE_OF(b->geometry));
    if (a->dtype != b->dtype)
        return ot_fail(FAIL_DTYPE, "a is %s but b is %s", ot_dtype_name(a->dtype),
                       ot_dtype_name(b->dtype));
    if (a->dtype == OPTRACE_BOOL)
        return ot_fail(FAIL_DTYPE, "it is not defined for bool");
    if (!ot_check_shape(result->rank, result->shape))
        return false;
    return !*depth || geometry_elements(result) <= MAX_ELEMENTS / *depth ||
           ot_fail(FAIL_LIMIT, "the product of %s and %s passes the limit of 2^56 multiplications",
                   SHAPE_OF(a->geometry), SHAPE_OF(b->geometry));
}

optrace_tensor ot_op_matmul(optrace_tensor a, optrace_tensor b)
{
    a = ot_autocast(a);
    b = ot_autocast(b);
    if (ot_failed())
        return (optrace_tensor){0};
    const struct tensor *left = tensor_of(a), *right = tensor_of(b);
    struct geometry shape;
    int64_t depth;
    if (!check_operands(left, right, &shape, &depth))
        return (optrace_tensor){0};
    if (left->geometry.rank == 1)
        a = optrace_unsqueeze(a, 0);
    if (right->geometry.rank == 1)
        b = optrace_unsqueeze(b, 1);
    optrace_tensor result = multiply(a, b, &shape, depth);
    if (left->geometry.rank == 1)
        result = optrace_squeeze(result, -2);
    return right->geometry.rank == 1 ? optrace_squeeze(result, -1) : result;
}
