#include "core/geometry.h"

#include "core/diagnostic.h"

#include <inttypes.h>
#include <stdio.h>

bool ot_check_list(int rank, const void *list, const char *parameter)
{
    if (rank < 0)
        return ot_fail(FAIL_ARGUMENT, "the rank, %d, is negative", rank);
    if (rank > OPTRACE_MAX_RANK)
        return ot_fail(FAIL_LIMIT, "the rank, %d, passes the limit of %d", rank, OPTRACE_MAX_RANK);
    return rank == 0 || list || ot_fail(FAIL_ARGUMENT, "'%s' is NULL", parameter);
}

bool ot_check_shape(int rank, const int64_t *shape)
{
    /* Empty axes are skipped, so that the strides of an empty tensor cannot overflow either. */
    int64_t elements = 1;
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0)
            return ot_fail(FAIL_SHAPE, "the shape %s has a negative size",
                           ot_shape_text(rank, shape).string);
        if (shape[axis] &&
            (__builtin_mul_overflow(elements, shape[axis], &elements) || elements > MAX_ELEMENTS))
            return ot_fail(FAIL_LIMIT, "the shape %s passes the limit of 2^56 elements",
                           ot_shape_text(rank, shape).string);
    }
    return true;
}

bool ot_check_axis(int *axis, int rank)
{
    int axes = rank ? rank : 1;
    if (*axis < -axes || *axis >= axes)
        return ot_fail(FAIL_AXIS, "axis %d is not between %d and %d", *axis, -axes, axes - 1);
    if (*axis < 0)
        *axis += axes;
    return true;
}

bool ot_check_real_axis(int *axis, int rank)
{
    return rank ? ot_check_axis(axis, rank)
                : ot_fail(FAIL_AXIS, "a tensor of rank 0 has no axis %d", *axis);
}

bool ot_geometry_is_row_major(const struct geometry *geometry)
{
    int64_t stride = 1;
    for (int axis = geometry->rank - 1; axis >= 0; axis--) {
        if (geometry->shape[axis] != 1 && geometry->strides[axis] != stride)
            return false;
        stride *= geometry->shape[axis];
    }
    return true;
}

bool ot_geometry_equal(const struct geometry *a, const struct geometry *b)
{
    bool equal = a->offset == b->offset && ot_shapes_equal(a, b);
    for (int axis = 0; equal && axis < a->rank; axis++)
        equal = a->shape[axis] == 1 || a->strides[axis] == b->strides[axis];
    return equal;
}

void ot_geometry_insert_axis(struct geometry *geometry, int axis)
{
    for (int at = geometry->rank++; at > axis; at--) {
        geometry->shape[at] = geometry->shape[at - 1];
        geometry->strides[at] = geometry->strides[at - 1];
    }
    geometry->shape[axis] = 1;
    geometry->strides[axis] =
        axis + 1 < geometry->rank ? geometry->strides[axis + 1] * geometry->shape[axis + 1] : 1;
}

bool ot_broadcast_shape(int *rank, int64_t *shape, const struct geometry *other)
{
    int added = other->rank - *rank;
    if (added > 0) {
        for (int axis = other->rank - 1; axis >= 0; axis--)
            shape[axis] = axis >= added ? shape[axis - added] : 1;
        *rank = other->rank;
    }
    int64_t *tail = shape + *rank - other->rank;
    for (int axis = 0; axis < other->rank; axis++) {
        if (tail[axis] == 1)
            tail[axis] = other->shape[axis];
        else if (other->shape[axis] != 1 && other->shape[axis] != tail[axis])
            return false;
    }
    return true;
}

bool ot_geometry_expand(struct geometry *geometry, int rank, const int64_t *shape)
{
    int added = rank - geometry->rank;
    if (added < 0)
        return false;
    struct geometry expanded = {.rank = rank, .offset = geometry->offset};
    for (int axis = 0; axis < rank; axis++) {
        expanded.shape[axis] = shape[axis];
        if (axis < added)
            continue;
        if (geometry->shape[axis - added] == shape[axis])
            expanded.strides[axis] = geometry->strides[axis - added];
        else if (geometry->shape[axis - added] != 1)
            return false;
    }
    *geometry = expanded;
    return true;
}

/* The new axes are cut, from the last one on, out of runs of old axes that form one even stride. */
bool ot_geometry_reshape(struct geometry *geometry, int rank, const int64_t *shape)
{
    struct geometry reshaped;
    ot_geometry_row_major(&reshaped, rank, shape);
    reshaped.offset = geometry->offset;
    int old = geometry->rank - 1;
    int64_t left = 1, stride = 1;
    for (int axis = geometry_elements(geometry) ? rank - 1 : -1; axis >= 0; axis--) {
        while (left % shape[axis] != 0) {
            while (old >= 0 && geometry->shape[old] == 1)
                old--;
            if (old < 0 || (left > 1 && geometry->strides[old] != stride * left))
                return false;
            if (left == 1)
                stride = geometry->strides[old];
            left *= geometry->shape[old--];
        }
        reshaped.strides[axis] = stride;
        stride *= shape[axis];
        left /= shape[axis];
    }
    *geometry = reshaped;
    return true;
}

struct shape_text ot_shape_text(int rank, const int64_t *shape)
{
    struct shape_text text = {"["};
    size_t length = 1;
    for (int axis = 0; axis < rank; axis++)
        length += (size_t)snprintf(text.string + length, sizeof text.string - length, "%s%" PRId64,
                                   axis ? ", " : "", shape[axis]);
    text.string[length] = ']';
    return text;
}
