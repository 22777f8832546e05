#include "reference/shape.h"

const char *const ref_shape_op_names[] = {
#define SHAPE_OP(name) #name,
    REF_SHAPE_OPS(SHAPE_OP)
#undef SHAPE_OP
};

static struct ref_tensor unfold(struct ref_tensor a, int axis, int64_t size, int64_t step)
{
    int rank = a.shape.rank;
    if (rank == 0)
        return ref_narrow(ref_unsqueeze(a, 0), 0, 0, size);
    a.shape.sizes[rank] = size;
    a.strides[rank] = a.strides[axis];
    a.shape.rank++;
    a.shape.sizes[axis] -= size - 1;
    return ref_slice(a, axis, 0, INT64_MAX, step);
}

static struct ref_tensor diagonal(struct ref_tensor a, int64_t offset, int axis0, int axis1)
{
    int64_t row = offset < 0 ? -offset : 0, column = offset > 0 ? offset : 0, length = 0;
    while (row + length < a.shape.sizes[axis0] && column + length < a.shape.sizes[axis1])
        length++;
    struct ref_tensor view = a;
    view.is_view = true;
    view.offset += length ? (row * a.strides[axis0]) + (column * a.strides[axis1]) : 0;
    view.shape.rank = 0;
    for (int axis = 0; axis <= a.shape.rank; axis++) {
        if (axis == axis0 || axis == axis1)
            continue;
        bool is_new = axis == a.shape.rank;
        view.strides[view.shape.rank] =
            is_new ? a.strides[axis0] + a.strides[axis1] : a.strides[axis];
        view.shape.sizes[view.shape.rank++] = is_new ? length : a.shape.sizes[axis];
    }
    return view;
}

static int64_t wrapped(int64_t index, int64_t length)
{
    return ((index % length) + length) % length;
}

/* Where along the axis an element comes from, or -1 for the constant. */
static int64_t source_of(enum ref_shape_op op, int64_t place, int64_t length,
                         const int64_t *integers)
{
    int64_t index = place - integers[1];
    switch (op) {
    case REF_roll:
        return wrapped(place - (integers[0] % length), length);
    case REF_flip:
        return length - 1 - place;
    case REF_pad_edge:
        return index < 0 ? 0 : index < length ? index : length - 1;
    case REF_pad_reflect:
        index = length > 1 ? wrapped(index, 2 * (length - 1)) : 0;
        return index < length ? index : (2 * (length - 1)) - index;
    case REF_pad_wrap: {
        int64_t first = integers[1] < 0 ? -integers[1] : 0;
        return first + wrapped(index - first, length - first + (integers[2] < 0 ? integers[2] : 0));
    }
    default:
        return index >= 0 && index < length ? index : -1;
    }
}

static struct ref_tensor move_along(enum ref_shape_op op, struct ref_tensor a,
                                    const int64_t *integers, double value)
{
    if (a.shape.rank == 0)
        return ref_cast(a, a.dtype);
    int axis = ref_axis(integers[op == REF_roll], a.shape.rank);
    struct ref_shape shape = a.shape;
    shape.sizes[axis] += op >= REF_pad ? integers[1] + integers[2] : 0;
    struct ref_tensor result = ref_empty(a.dtype, shape);
    ref_fill(result, value);
    for (int64_t place = 0; place < shape.sizes[axis]; place++) {
        int64_t source = source_of(op, place, a.shape.sizes[axis], integers);
        if (source < 0)
            continue;
        struct ref_tensor to = ref_select(result, axis, place), from = ref_select(a, axis, source);
        for (int64_t i = ref_count(to.shape); i-- > 0;)
            *ref_at(&to, i) = *ref_at(&from, i);
    }
    return result;
}

static struct ref_tensor triangle(struct ref_tensor a, int64_t diagonal, bool is_upper)
{
    struct ref_tensor result = ref_empty(a.dtype, a.shape);
    ref_fill(result, 0);
    int64_t rows = a.shape.sizes[a.shape.rank - 2], columns = a.shape.sizes[a.shape.rank - 1];
    for (int64_t i = ref_count(a.shape); i-- > 0;) {
        int64_t distance = (i % columns) - (i / columns % rows);
        if (is_upper ? distance >= diagonal : distance <= diagonal)
            result.storage[i] = *ref_at(&a, i);
    }
    return result;
}

static struct ref_tensor repeat(struct ref_tensor a, struct ref_shape shape)
{
    while (a.shape.rank < shape.rank)
        a = ref_unsqueeze(a, 0);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.sizes[axis] *= a.shape.sizes[axis];
    struct ref_tensor result = ref_empty(a.dtype, shape);
    for (int64_t i = ref_count(shape); i-- > 0;) {
        int64_t rest = i, offset = a.offset;
        for (int axis = shape.rank - 1; axis >= 0; rest /= shape.sizes[axis--])
            offset += rest % shape.sizes[axis] % a.shape.sizes[axis] * a.strides[axis];
        result.storage[i] = a.storage[offset];
    }
    return result;
}

/* The elements of each result are laid out as one row. */
static struct ref_tensor reduce_axes(struct ref_tensor a, enum ref_reduction op, int64_t set,
                                     int correction)
{
    int64_t order[REF_MAX_RANK] = {0}, counts[2] = {1, 1};
    struct ref_shape kept = a.shape;
    for (int is_reduced = 0, placed = 0; is_reduced < 2; is_reduced++) {
        for (int axis = 0; axis < a.shape.rank; axis++) {
            if ((!set || set >> axis & 1) != is_reduced)
                continue;
            order[placed++] = axis;
            counts[is_reduced] *= a.shape.sizes[axis];
            kept.sizes[axis] = is_reduced ? 1 : kept.sizes[axis];
        }
    }
    struct ref_tensor rows = ref_reshape(ref_permute(a, order), SHAPE(counts[0], counts[1]));
    struct ref_tensor result = ref_reshape(ref_reduce(op, rows, 1, correction), kept);
    ref_free(&rows);
    result.is_view = false;
    return result;
}

struct ref_tensor ref_shape_op(enum ref_shape_op op, struct ref_tensor a, const int64_t *integers,
                               struct ref_shape sizes, double value)
{
    int rank = a.shape.rank;
    switch (op) {
    case REF_unfold:
        return unfold(a, ref_axis(integers[0], rank), integers[1], integers[2]);
    case REF_diagonal:
        return diagonal(a, integers[0], ref_axis(integers[1], rank), ref_axis(integers[2], rank));
    case REF_tril:
    case REF_triu:
        return triangle(a, integers[0], op == REF_triu);
    case REF_repeat:
        return repeat(a, sizes);
    case REF_reduce_axes:
        return reduce_axes(a, (enum ref_reduction)integers[0], integers[1], (int)integers[2]);
    case REF_max_pool:
    case REF_avg_pool:
        return ref_pool(op, a, integers, sizes);
    case REF_resize_nearest:
    case REF_resize_bilinear:
        return ref_resize(op, a, integers);
    default:
        return move_along(op, a, integers, value);
    }
}
