#include "reference/tensor.h"

struct ref_tensor ref_narrow(struct ref_tensor a, int axis, int64_t start, int64_t length)
{
    axis = ref_axis(axis, a.shape.rank);
    a.offset += (start < 0 ? start + a.shape.sizes[axis] : start) * a.strides[axis];
    a.shape.sizes[axis] = length;
    a.is_view = true;
    return a;
}

static int64_t clip_bound(int64_t bound, int64_t size)
{
    if (bound < 0)
        return bound < -size ? 0 : bound + size;
    return bound > size ? size : bound;
}

struct ref_tensor ref_slice(struct ref_tensor a, int axis, int64_t start, int64_t stop,
                            int64_t step)
{
    axis = ref_axis(axis, a.shape.rank);
    start = clip_bound(start, a.shape.sizes[axis]);
    stop = clip_bound(stop, a.shape.sizes[axis]);
    a = ref_narrow(a, axis, start, stop > start ? ((stop - start - 1) / step) + 1 : 0);
    a.strides[axis] *= step;
    return a;
}

struct ref_tensor ref_select(struct ref_tensor a, int axis, int64_t index)
{
    return ref_squeeze(ref_narrow(a, axis, index, 1), axis);
}

struct ref_tensor ref_transpose(struct ref_tensor a, int axis0, int axis1)
{
    int64_t order[OPTRACE_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    order[ref_axis(axis0, a.shape.rank)] = axis1;
    order[ref_axis(axis1, a.shape.rank)] = axis0;
    return ref_permute(a, order);
}

struct ref_tensor ref_permute(struct ref_tensor a, const int64_t *order)
{
    struct ref_tensor view = a;
    view.is_view = true;
    for (int axis = 0; axis < a.shape.rank; axis++) {
        int from = ref_axis(order[axis], a.shape.rank);
        view.shape.sizes[axis] = a.shape.sizes[from];
        view.strides[axis] = a.strides[from];
    }
    return view;
}

/* Takes each stride from the first step along its axis, then tries them on every element. */
static bool find_strides(struct ref_tensor *view, const struct ref_tensor *a)
{
    int64_t count = ref_count(a->shape);
    int64_t step = 1;
    for (int axis = view->shape.rank - 1; axis >= 0; axis--) {
        view->strides[axis] = step < count ? ref_at(a, step) - ref_at(a, 0) : 1;
        step *= view->shape.sizes[axis];
    }
    for (int64_t i = 0; i < count; i++)
        if (ref_at(view, i) != ref_at(a, i))
            return false;
    return true;
}

struct ref_tensor ref_reshape(struct ref_tensor a, struct ref_shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.sizes[axis] == -1)
            shape.sizes[axis] = ref_count(a.shape) / -ref_count(shape);
    struct ref_tensor view = a;
    view.shape = shape;
    view.is_view = true;
    if (find_strides(&view, &a))
        return view;

    struct ref_tensor copy = ref_empty(a.dtype, shape);
    int64_t count = ref_count(shape);
    for (int64_t i = 0; i < count; i++)
        copy.storage[i] = *ref_at(&a, i);
    return copy;
}

struct ref_tensor ref_expand(struct ref_tensor a, struct ref_shape shape)
{
    while (a.shape.rank < shape.rank)
        a = ref_unsqueeze(a, 0);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.sizes[axis] != -1 && shape.sizes[axis] != a.shape.sizes[axis]) {
            a.shape.sizes[axis] = shape.sizes[axis];
            a.strides[axis] = 0;
        }
    }
    a.is_view = true;
    return a;
}

struct ref_tensor ref_squeeze(struct ref_tensor a, int axis)
{
    axis = ref_axis(axis, a.shape.rank);
    a.is_view = true;
    if (a.shape.sizes[axis] != 1)
        return a;
    for (a.shape.rank--; axis < a.shape.rank; axis++) {
        a.shape.sizes[axis] = a.shape.sizes[axis + 1];
        a.strides[axis] = a.strides[axis + 1];
    }
    return a;
}

struct ref_tensor ref_unsqueeze(struct ref_tensor a, int axis)
{
    axis = ref_axis(axis, a.shape.rank + 1);
    for (int moved = a.shape.rank++; moved > axis; moved--) {
        a.shape.sizes[moved] = a.shape.sizes[moved - 1];
        a.strides[moved] = a.strides[moved - 1];
    }
    a.shape.sizes[axis] = 1;
    a.strides[axis] = 0;
    a.is_view = true;
    return a;
}
