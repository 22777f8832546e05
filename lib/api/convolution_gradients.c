/* The gradients of a convolution are convolutions too, so they store no unrolled windows either. */
#include "api/call.h"

#define LIST(type, ...)                                    \
    sizeof((type[]){__VA_ARGS__}) / sizeof(type), (type[]) \
    {                                                      \
        __VA_ARGS__                                        \
    }

static optrace_tensor by_planes(optrace_tensor grad, bool by_pixels)
{
    return by_pixels ? optrace_permute(grad, LIST(int, 0, 3, 1, 2)) : grad;
}

static optrace_tensor in_dtype(optrace_tensor a, optrace_dtype dtype)
{
    return optrace_dtype_of(a) == dtype ? a : optrace_cast(a, dtype);
}

/* Each element of grad goes where its window ended, among zeros. Flipped filters, whose channels
 * have changed places with their number, then slide over that. */
optrace_tensor ot_op_convolved_gradient(optrace_tensor grad, optrace_tensor a,
                                        optrace_tensor weight, int64_t sy, int64_t sx, int64_t py,
                                        int64_t px, int64_t dy, int64_t dx, int64_t groups,
                                        bool by_pixels)
{
    const struct geometry images = tensor_of(a)->geometry, filters = tensor_of(weight)->geometry;
    const int64_t *size = images.shape, *filter = filters.shape;
    optrace_dtype dtype = tensor_of(grad)->dtype;
    if (!geometry_elements(&images))
        return optrace_zeros(dtype, images.rank, size);
    int64_t reach_y = (filter[2] - 1) * dy, reach_x = (filter[3] - 1) * dx;
    optrace_tensor spread =
        optrace_zeros(dtype, LIST(int64_t, size[0], filter[0], size[2] + 2 * py + reach_y,
                                  size[3] + 2 * px + reach_x));
    optrace_tensor ends = optrace_slice(spread, 2, reach_y, size[2] + 2 * py, sy);
    optrace_copy(optrace_slice(ends, 3, reach_x, size[3] + 2 * px, sx), by_planes(grad, by_pixels));
    spread =
        optrace_narrow(optrace_narrow(spread, 2, py, size[2] + reach_y), 3, px, size[3] + reach_x);

    int64_t each = filter[0] / groups;
    weight = optrace_flip(optrace_flip(in_dtype(weight, dtype), 2), 3);
    weight = optrace_reshape(weight, LIST(int64_t, groups, each, filter[1], filter[2], filter[3]));
    weight = optrace_reshape(optrace_transpose(weight, 1, 2),
                             LIST(int64_t, size[1], each, filter[2], filter[3]));
    return ot_convolve(spread, weight, 1, 1, 0, 0, dy, dx, groups, false);
}

/* The batch takes the place of the channels, grad that of the filters, and the stride that of the
 * dilation. */
optrace_tensor ot_op_filter_gradient(optrace_tensor grad, optrace_tensor a, optrace_tensor weight,
                                     int64_t sy, int64_t sx, int64_t py, int64_t px, int64_t dy,
                                     int64_t dx, int64_t groups, bool by_pixels)
{
    const struct geometry images = tensor_of(a)->geometry, filters = tensor_of(weight)->geometry;
    const int64_t *size = images.shape, *filter = filters.shape;
    a = in_dtype(a, tensor_of(grad)->dtype);
    a = optrace_reshape(a, LIST(int64_t, size[0], groups, filter[1], size[2], size[3]));
    a = optrace_reshape(optrace_transpose(a, 0, 2),
                        LIST(int64_t, filter[1], groups * size[0], size[2], size[3]));
    grad = optrace_transpose(by_planes(grad, by_pixels), 0, 1);
    /* Rows and columns that no window has reached would give taps that do not exist. */
    optrace_tensor taps = ot_convolve(a, grad, dy, dx, py, px, sy, sx, groups, false);
    taps = optrace_narrow(optrace_narrow(taps, 2, 0, filter[2]), 3, 0, filter[3]);
    return optrace_transpose(taps, 0, 1);
}
