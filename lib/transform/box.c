#include "transform/box.h"

static bool add_axis(struct box *box, int64_t outer_stride, int64_t stride, int64_t size,
                     int64_t offset)
{
    if (box->rank == OPTRACE_MAX_RANK || outer_stride % stride)
        return false;
    int axis = box->rank++;
    box->frame[axis] = outer_stride / stride;
    box->start[axis] = offset % outer_stride / stride;
    box->shape[axis] = size;
    return box->start[axis] + size <= box->frame[axis];
}

bool ot_find_box(struct box *box, const struct geometry *view, int64_t first, int64_t length)
{
    int64_t outer_stride = length, offset = view->offset - first;
    box->rank = 0;
    for (int axis = 0; axis < view->rank; axis++) {
        if (!add_axis(box, outer_stride, view->strides[axis], view->shape[axis], offset))
            return false;
        outer_stride = view->strides[axis];
    }
    return outer_stride == 1 || add_axis(box, outer_stride, 1, 1, offset);
}

optrace_tensor ot_pad_box(const struct box *box, optrace_tensor value)
{
    value = optrace_reshape(value, box->rank, box->shape);
    for (int axis = box->rank - 1; axis >= 0; axis--)
        if (box->shape[axis] < box->frame[axis])
            value = optrace_pad(value, axis, box->start[axis],
                                box->frame[axis] - box->start[axis] - box->shape[axis], 0);
    return optrace_flatten(value);
}
