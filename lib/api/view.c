/* Ops that give another view of the same storage. */
#include "api/call.h"

#include "core/arithmetic.h"
#include "trace/scalar_log.h"

#include <inttypes.h>

#define NO_TENSOR ((optrace_tensor){0})

/* Makes the view of a row-major copy of `a`. */
static optrace_tensor view_of_copy(struct context *context, struct tensor *a,
                                   const struct geometry *geometry)
{
    struct tensor *copy = ot_converted(context, a, tensor_nominal_dtype(a), &a->geometry);
    struct tensor *view = copy ? ot_tensor_new_view(context, copy, geometry) : NULL;
    ot_tensor_free(copy);
    return handle_of(view);
}

static optrace_tensor view_of(struct context *context, struct tensor *a,
                              const struct geometry *geometry)
{
    return a->storage ? handle_of(ot_tensor_new_view(context, a, geometry))
                      : view_of_copy(context, a, geometry);
}

optrace_tensor ot_op_alias(struct context *context, struct tensor *a)
{
    return handle_of(a->storage ? ot_tensor_new_view(context, a, &a->geometry)
                                : ot_scalar_copied(context, a));
}

optrace_tensor ot_op_contiguous(struct context *context, struct tensor *a)
{
    struct geometry row_major;
    ot_geometry_row_major(&row_major, a->geometry.rank, a->geometry.shape);
    row_major.offset = a->geometry.offset;
    if (a->storage && ot_geometry_is_row_major(&a->geometry))
        return view_of(context, a, &row_major);
    return handle_of(ot_converted(context, a, tensor_nominal_dtype(a), &a->geometry));
}

static struct geometry part_of(const struct tensor *a, int axis, int64_t start, int64_t length,
                               int64_t step)
{
    struct geometry geometry = a->geometry;
    geometry.offset += length ? start * geometry.strides[axis] : 0;
    geometry.shape[axis] = length;
    geometry.strides[axis] *= length > 1 ? step : 1;
    return geometry;
}

static void drop_axis(struct geometry *geometry, int axis)
{
    for (geometry->rank--; axis < geometry->rank; axis++) {
        geometry->shape[axis] = geometry->shape[axis + 1];
        geometry->strides[axis] = geometry->strides[axis + 1];
    }
}

optrace_tensor ot_op_narrow(struct context *context, struct tensor *a, int axis, int64_t start,
                            int64_t length)
{
    if (!ot_check_real_axis(&axis, a->geometry.rank))
        return NO_TENSOR;
    int64_t size = a->geometry.shape[axis], first = start < 0 ? start + size : start;
    if (first < 0 || first > size || length < 0 || length > size - first) {
        ot_fail(FAIL_RANGE,
                "start %" PRId64 " and length %" PRId64 " do not fit axis %d of the shape %s",
                start, length, axis, SHAPE_OF(a->geometry));
        return NO_TENSOR;
    }
    struct geometry geometry = part_of(a, axis, first, length, 1);
    return view_of(context, a, &geometry);
}

static int64_t clipped(int64_t bound, int64_t size)
{
    return bound < 0 ? max_i64(bound + size, 0) : min_i64(bound, size);
}

optrace_tensor ot_op_slice(struct context *context, struct tensor *a, int axis, int64_t start,
                           int64_t stop, int64_t step)
{
    if (!ot_check_real_axis(&axis, a->geometry.rank))
        return NO_TENSOR;
    if (step <= 0) {
        ot_fail_with_hint(FAIL_RANGE, "to reverse an axis, use optrace_flip",
                          "the step, %" PRId64 ", is not positive", step);
        return NO_TENSOR;
    }
    start = clipped(start, a->geometry.shape[axis]);
    int64_t span = max_i64(clipped(stop, a->geometry.shape[axis]) - start, 0);
    struct geometry geometry = part_of(a, axis, start, ceil_div(span, step), step);
    return view_of(context, a, &geometry);
}

optrace_tensor ot_op_select(struct context *context, struct tensor *a, int axis, int64_t index)
{
    if (!ot_check_real_axis(&axis, a->geometry.rank))
        return NO_TENSOR;
    int64_t size = a->geometry.shape[axis];
    if (index < -size || index >= size) {
        ot_fail(FAIL_RANGE, "the index %" PRId64 " is outside axis %d of the shape %s", index, axis,
                SHAPE_OF(a->geometry));
        return NO_TENSOR;
    }
    struct geometry geometry = part_of(a, axis, index < 0 ? index + size : index, 1, 1);
    drop_axis(&geometry, axis);
    return view_of(context, a, &geometry);
}

optrace_tensor ot_op_permute(struct context *context, struct tensor *a, int count, const int *order)
{
    if (count != a->geometry.rank) {
        ot_fail(FAIL_AXIS, "%d axes are given for the shape %s", count, SHAPE_OF(a->geometry));
        return NO_TENSOR;
    }
    struct geometry geometry = a->geometry;
    bool is_taken[OPTRACE_MAX_RANK] = {false};
    for (int i = 0; i < count; i++) {
        int axis = order[i];
        if (!ot_check_axis(&axis, count))
            return NO_TENSOR;
        if (is_taken[axis]) {
            ot_fail_with_hint(FAIL_AXIS, "name each axis once", "axis %d is given twice", axis);
            return NO_TENSOR;
        }
        is_taken[axis] = true;
        geometry.shape[i] = a->geometry.shape[axis];
        geometry.strides[i] = a->geometry.strides[axis];
    }
    return view_of(context, a, &geometry);
}

optrace_tensor ot_op_transpose(struct context *context, struct tensor *a, int axis0, int axis1)
{
    int rank = a->geometry.rank, order[OPTRACE_MAX_RANK];
    if (!ot_check_axis(&axis0, rank) || !ot_check_axis(&axis1, rank))
        return NO_TENSOR;
    for (int axis = 0; axis < OPTRACE_MAX_RANK; axis++)
        order[axis] = axis == axis0 ? axis1 : axis == axis1 ? axis0 : axis;
    return ot_op_permute(context, a, rank, order);
}

/* Copies the shape, working out its -1 if it has one. */
static bool infer_shape(const struct tensor *a, int rank, const int64_t *shape,
                        struct geometry *result)
{
    int open = -1;
    int64_t sizes[OPTRACE_MAX_RANK] = {0}, elements = geometry_elements(&a->geometry);
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] == -1 && open >= 0)
            return ot_fail(FAIL_SHAPE, "the shape %s has more than one -1",
                           ot_shape_text(rank, shape).string);
        if (shape[axis] == -1)
            open = axis;
        sizes[axis] = shape[axis] == -1 ? 1 : shape[axis];
    }
    if (!ot_check_shape(rank, sizes))
        return false;
    ot_geometry_row_major(result, rank, sizes);
    int64_t given = geometry_elements(result);
    if (open >= 0 ? given == 0 || elements % given : given != elements)
        return ot_fail(FAIL_SHAPE,
                       "the %" PRId64 " elements of the shape %s cannot take the shape %s",
                       elements, SHAPE_OF(a->geometry), ot_shape_text(rank, shape).string);
    if (open >= 0) {
        sizes[open] = elements / given;
        ot_geometry_row_major(result, rank, sizes);
    }
    return true;
}

optrace_tensor ot_op_reshape(struct context *context, struct tensor *a, int rank,
                             const int64_t *shape)
{
    struct geometry row_major, geometry = a->geometry;
    if (!infer_shape(a, rank, shape, &row_major))
        return NO_TENSOR;
    if (ot_geometry_reshape(&geometry, rank, row_major.shape))
        return view_of(context, a, &geometry);
    return view_of_copy(context, a, &row_major);
}

optrace_tensor ot_op_flatten(struct context *context, struct tensor *a)
{
    return ot_op_reshape(context, a, 1, (int64_t[]){geometry_elements(&a->geometry)});
}

optrace_tensor ot_op_expand(struct context *context, struct tensor *a, int rank,
                            const int64_t *shape)
{
    struct geometry geometry = a->geometry;
    int64_t sizes[OPTRACE_MAX_RANK];
    int added = rank - geometry.rank;
    for (int axis = 0; axis < rank; axis++)
        sizes[axis] =
            shape[axis] == -1 && axis >= added ? geometry.shape[axis - added] : shape[axis];
    if (!ot_check_shape(rank, sizes))
        return NO_TENSOR;
    if (ot_geometry_expand(&geometry, rank, sizes))
        return view_of(context, a, &geometry);
    ot_fail_with_hint(FAIL_SHAPE, "only an axis of length 1 can grow",
                      "the shape %s does not expand to %s", SHAPE_OF(a->geometry),
                      ot_shape_text(rank, shape).string);
    return NO_TENSOR;
}

optrace_tensor ot_op_squeeze(struct context *context, struct tensor *a, int axis)
{
    struct geometry geometry = a->geometry;
    if (!ot_check_axis(&axis, geometry.rank))
        return NO_TENSOR;
    if (geometry.rank && geometry.shape[axis] == 1)
        drop_axis(&geometry, axis);
    return view_of(context, a, &geometry);
}

optrace_tensor ot_op_unsqueeze(struct context *context, struct tensor *a, int axis)
{
    struct geometry geometry = a->geometry;
    if (!ot_check_list(geometry.rank + 1, a, "a") || !ot_check_axis(&axis, geometry.rank + 1))
        return NO_TENSOR;
    ot_geometry_insert_axis(&geometry, axis);
    return view_of(context, a, &geometry);
}

optrace_tensor ot_op_unfold(struct context *context, struct tensor *a, int axis, int64_t size,
                            int64_t step)
{
    struct geometry geometry = a->geometry;
    int rank = geometry.rank;
    if (!ot_check_list(rank + 1, a, "a") || !ot_check_axis(&axis, rank))
        return NO_TENSOR;
    int64_t length = rank ? geometry.shape[axis] : 1;
    if (size < 0 || size > length || step < 1) {
        ot_fail_with_hint(
            FAIL_RANGE, "the size must be from 0 to the axis's length, and the step positive",
            "windows of %" PRId64 " with a step of %" PRId64 " do not fit axis %d of the shape %s",
            size, step, axis, SHAPE_OF(a->geometry));
        return NO_TENSOR;
    }
    if (rank)
        geometry = part_of(a, axis, 0, (length - size) / step + 1, step);
    geometry.shape[rank] = size;
    geometry.strides[rank] = rank ? a->geometry.strides[axis] : 1;
    return ot_check_shape(++geometry.rank, geometry.shape) ? view_of(context, a, &geometry)
                                                           : NO_TENSOR;
}

optrace_tensor ot_op_diagonal(struct context *context, struct tensor *a, int64_t offset, int axis0,
                              int axis1)
{
    struct geometry geometry = a->geometry;
    if (!ot_check_real_axis(&axis0, geometry.rank) || !ot_check_real_axis(&axis1, geometry.rank))
        return NO_TENSOR;
    if (axis0 == axis1) {
        ot_fail_with_hint(FAIL_AXIS, "name each axis once", "axis %d is given twice", axis0);
        return NO_TENSOR;
    }
    int64_t rows = geometry.shape[axis0], columns = geometry.shape[axis1];
    offset = min_i64(max_i64(offset, -rows), columns);
    int64_t row = max_i64(-offset, 0), column = max_i64(offset, 0);
    int64_t length = min_i64(rows - row, columns - column);
    int64_t down = geometry.strides[axis0], right = geometry.strides[axis1];
    geometry.offset += length ? row * down + column * right : 0;
    drop_axis(&geometry, (int)max_i64(axis0, axis1));
    drop_axis(&geometry, (int)min_i64(axis0, axis1));
    geometry.shape[geometry.rank] = length;
    geometry.strides[geometry.rank++] = length > 1 ? down + right : 1;
    return view_of(context, a, &geometry);
}
