/* A view as a box in a dense tensor, whose axes follow from the view's strides. Padding then moves
 * values from the one to the other, and fuses with the ops around it as no write would. */
#ifndef OT_TRANSFORM_BOX_H
#define OT_TRANSFORM_BOX_H

#include "transform/tensors.h"

struct box {
    int rank;
    int64_t frame[OPTRACE_MAX_RANK], start[OPTRACE_MAX_RANK], shape[OPTRACE_MAX_RANK];
};

/* The view's strides fall. The dense tensor has `length` elements, from the offset `first` on.
 * False if the view is no box there. */
bool ot_find_box(struct box *box, const struct geometry *view, int64_t first, int64_t length);
/* Gives the dense tensor as a vector, with the value in the box and zeros around it. */
optrace_tensor ot_pad_box(const struct box *box, optrace_tensor value);

#endif
