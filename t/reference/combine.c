/* Ops that multiply, index or join whole tensors. */
#include <stdlib.h>

#include "reference/ops.h"

/* The operands have the shape [batch..., rows, columns, depth]. */
static void add_products(struct ref_tensor *result, const struct ref_tensor *a,
                         const struct ref_tensor *b)
{
    int last = a->shape.rank - 1;
    int64_t depth = a->shape.sizes[last];
    optrace_dtype dtype = ref_computed(a->dtype);
    struct ref_value *terms = ref_allocate(depth, sizeof *terms);
    int64_t count = ref_count(result->shape);
    for (int64_t i = 0; i < count; i++) {
        for (int64_t k = 0; k < depth; k++) {
            struct ref_value pair[] = {*ref_at(a, (i * depth) + k), *ref_at(b, (i * depth) + k)};
            terms[k] = ref_apply(REF_mul, dtype, pair);
        }
        result->storage[i] = ref_promote(ref_total(terms, depth, dtype), dtype, a->dtype);
    }
    free(terms);
}

struct ref_tensor ref_matmul(struct ref_tensor a, struct ref_tensor b)
{
    struct ref_tensor left = a.shape.rank == 1 ? ref_unsqueeze(a, 0) : a;
    struct ref_tensor right = b.shape.rank == 1 ? ref_unsqueeze(b, 0) : ref_transpose(b, -1, -2);
    left = ref_unsqueeze(left, -2);
    right = ref_unsqueeze(right, -3);
    struct ref_shape shape = left.shape;
    ref_broadcast(&shape, right.shape);
    left = ref_expand(left, shape);
    right = ref_expand(right, shape);

    shape.rank--;
    struct ref_tensor result = ref_empty(a.dtype, shape);
    add_products(&result, &left, &right);
    if (a.shape.rank == 1)
        result = ref_squeeze(result, -2);
    if (b.shape.rank == 1)
        result = ref_squeeze(result, -1);
    result.is_view = false;
    return result;
}

struct ref_tensor ref_gather(struct ref_tensor a, int axis, struct ref_tensor index)
{
    if (a.shape.rank == 0)
        a = ref_unsqueeze(a, 0);
    axis = ref_axis(axis, a.shape.rank);
    struct ref_tensor starts = a;
    starts.shape = index.shape;
    starts.strides[axis] = 0;
    struct ref_tensor result = ref_empty(a.dtype, index.shape);
    int64_t count = ref_count(index.shape);
    for (int64_t i = 0; i < count; i++) {
        const struct ref_value *place = ref_at(&index, i);
        if (!place->unknown)
            result.storage[i] = ref_at(&starts, i)[place->whole * a.strides[axis]];
    }
    return result;
}

struct ref_tensor ref_index_select(struct ref_tensor a, int axis, struct ref_tensor index)
{
    if (index.shape.rank == 0)
        index = ref_unsqueeze(index, 0);
    if (a.shape.rank == 0)
        return ref_gather(a, 0, ref_squeeze(index, 0));
    axis = ref_axis(axis, a.shape.rank);
    struct ref_shape shape = a.shape;
    shape.sizes[axis] = index.shape.sizes[0];
    for (int later = axis + 1; later < shape.rank; later++)
        index = ref_unsqueeze(index, -1);
    return ref_gather(a, axis, ref_expand(index, shape));
}

struct ref_tensor ref_one_hot(struct ref_tensor index, int64_t classes)
{
    struct ref_shape shape = index.shape;
    shape.sizes[shape.rank++] = classes;
    struct ref_tensor result = ref_empty(OPTRACE_I64, shape);
    int64_t count = ref_count(shape);
    for (int64_t i = 0; i < count; i++) {
        const struct ref_value *place = ref_at(&index, i / classes);
        if (!place->unknown)
            result.storage[i] = ref_whole(place->whole == i % classes, OPTRACE_I64);
    }
    return result;
}

struct ref_tensor ref_cat(int count, const struct ref_tensor *parts, int axis)
{
    struct ref_shape shape = parts[0].shape;
    axis = ref_axis(axis, shape.rank);
    for (int i = 1; i < count; i++)
        shape.sizes[axis] += parts[i].shape.sizes[axis];
    struct ref_tensor result = ref_empty(ref_common_dtype(count, parts), shape);
    int64_t start = 0;
    for (const struct ref_tensor *part = parts; part < parts + count; part++) {
        struct ref_tensor place = ref_narrow(result, axis, start, part->shape.sizes[axis]);
        int64_t elements = ref_count(part->shape);
        for (int64_t i = 0; i < elements; i++)
            *ref_at(&place, i) = ref_promote(*ref_at(part, i), part->dtype, result.dtype);
        start += part->shape.sizes[axis];
    }
    return result;
}

struct ref_tensor ref_stack(int count, const struct ref_tensor *parts, int axis)
{
    struct ref_tensor slices[REF_MAX_PARTS] = {0};
    for (int i = 0; i < count; i++)
        slices[i] = ref_unsqueeze(parts[i], axis);
    return ref_cat(count, slices, axis);
}
