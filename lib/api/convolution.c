/* Convolutions, as matrix products of filters and windows. The windows are a view, and the copy
 * that lines them up is computed inside the product. */
#include "api/call.h"

#include "core/hash_table.h"

#include <inttypes.h>

enum { BATCH, CHANNELS, HEIGHT, WIDTH, IMAGE_RANK };

/* How filters move along one axis. */
struct slide {
    int64_t stride, padding, dilation;
    int64_t taps, span, steps; /* found by check_slide */
};

struct convolution {
    optrace_tensor a, weight, bias;
    struct slide slides[2]; /* down, and across */
    int64_t groups;
    int64_t batches, channels, filters;
};

static bool check_at_least(int64_t value, int64_t least, const char *parameter)
{
    return value >= least ||
           ot_fail(FAIL_ARGUMENT, "%s is %" PRId64 ", but must be at least %" PRId64, parameter,
                   value, least);
}

static bool check_slide(struct slide *slide, int64_t length, int64_t taps)
{
    if (!check_at_least(slide->stride, 1, "the stride") ||
        !check_at_least(slide->padding, 0, "the padding") ||
        !check_at_least(slide->dilation, 1, "the dilation") ||
        !check_at_least(taps, 1, "a filter's size"))
        return false;
    if (slide->padding > MAX_ELEMENTS)
        return ot_fail(FAIL_LIMIT, "the padding passes the limit of 2^56 elements");
    int64_t padded = length + 2 * slide->padding;
    if (!padded || taps - 1 > (padded - 1) / slide->dilation)
        return ot_fail(FAIL_SHAPE,
                       "a filter of size %" PRId64 " with a dilation of %" PRId64
                       " does not fit in %" PRId64 " elements, padding included",
                       taps, slide->dilation, padded);
    slide->taps = taps;
    slide->span = (taps - 1) * slide->dilation + 1;
    slide->steps = (padded - slide->span) / slide->stride + 1;
    return true;
}

static bool check_shapes(struct convolution *c, int dimensions)
{
    const struct geometry *a = &tensor_of(c->a)->geometry,
                          *weight = &tensor_of(c->weight)->geometry;
    if (a->rank != dimensions + 1 && a->rank != dimensions + 2)
        return ot_fail(FAIL_SHAPE, "a has the shape %s, but must have %d axes, or %d with a batch",
                       SHAPE_OF(*a), dimensions + 1, dimensions + 2);
    if (weight->rank != dimensions + 2)
        return ot_fail(FAIL_SHAPE, "weight has the shape %s, but must have %d axes",
                       SHAPE_OF(*weight), dimensions + 2);
    if (!check_at_least(c->groups, 1, "groups"))
        return false;
    c->batches = a->rank == weight->rank ? a->shape[0] : 1;
    c->channels = a->shape[a->rank - dimensions - 1];
    c->filters = weight->shape[0];
    if (c->channels % c->groups || c->filters % c->groups ||
        weight->shape[1] != c->channels / c->groups)
        return ot_fail_with_hint(
            FAIL_SHAPE, "groups must divide the filters, and be a's channels over a filter's",
            "filters of the shape %s do not fit the shape %s in %" PRId64 " group%s",
            SHAPE_OF(*weight), SHAPE_OF(*a), c->groups, c->groups == 1 ? "" : "s");
    const struct geometry *bias = c->bias.id ? &tensor_of(c->bias)->geometry : NULL;
    if (bias && (bias->rank != 1 || bias->shape[0] != c->filters))
        return ot_fail(FAIL_SHAPE, "bias has the shape %s, but there are %" PRId64 " filters",
                       SHAPE_OF(*bias), c->filters);
    return check_slide(&c->slides[0], dimensions == 1 ? 1 : a->shape[a->rank - 2],
                       dimensions == 1 ? 1 : weight->shape[2]) &&
           check_slide(&c->slides[1], a->shape[a->rank - 1], weight->shape[weight->rank - 1]) &&
           ot_check_shape(IMAGE_RANK, (int64_t[]){c->batches, c->filters, c->slides[0].steps,
                                                  c->slides[1].steps});
}

static bool check_dtypes(const struct convolution *c)
{
    optrace_dtype dtype = tensor_of(c->a)->dtype;
    optrace_tensor others[] = {c->weight, c->bias};
    for (int i = 0; i < 2; i++)
        if (others[i].id && tensor_of(others[i])->dtype != dtype)
            return ot_fail(FAIL_DTYPE, "a is %s but %s is %s", ot_dtype_name(dtype),
                           i ? "bias" : "weight", ot_dtype_name(tensor_of(others[i])->dtype));
    return dtype != OPTRACE_BOOL || ot_fail(FAIL_DTYPE, "it is not defined for bool");
}

/* The axis and the next come to count windows, and two new last axes run through a window. */
static optrace_tensor windows_of(optrace_tensor a, int axis, const struct slide *slides)
{
    for (int i = 0; i < 2; i++)
        if (slides[i].padding)
            a = optrace_pad(a, axis + i, slides[i].padding, slides[i].padding, 0);
    for (int i = 0; i < 2; i++) {
        a = optrace_unfold(a, axis + i, slides[i].span, slides[i].stride);
        a = optrace_slice(a, -1, 0, slides[i].span, slides[i].dilation);
    }
    return a;
}

#define PERMUTE(a, ...) \
    optrace_permute(a, sizeof((int[]){__VA_ARGS__}) / sizeof(int), (int[]){__VA_ARGS__})
#define RESHAPE(a, ...) \
    optrace_reshape(a, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), (int64_t[]){__VA_ARGS__})

/* The sum and its bias are rounded together. */
static optrace_tensor widened(optrace_tensor a)
{
    optrace_dtype dtype = optrace_dtype_of(a);
    return !ot_failed() && dtype_is_encoded(dtype) ? optrace_cast(a, dtype_computed(dtype)) : a;
}

static int64_t depth_of(const struct convolution *c)
{
    return c->channels / c->groups * c->slides[0].taps * c->slides[1].taps;
}

/* Only the images may vary in a general plan. Were a stride or a filter's size a symbol too, the
 * windows could not be told apart from any other view, and would be copied. */
static int64_t family_of(const struct convolution *c)
{
    uint64_t hash =
        XXH3_64bits((int64_t[]){c->groups, c->channels, c->filters}, 3 * sizeof(int64_t));
    for (int i = 0; i < 2; i++)
        hash = XXH3_64bits_withSeed(&c->slides[i], offsetof(struct slide, steps), hash);
    return (int64_t)(hash >> 1 | 1);
}

/* The operands have the result's rank. */
static optrace_tensor multiply(const struct convolution *c, optrace_tensor a, optrace_tensor b,
                               int rank, const int64_t *shape)
{
    int64_t elements = 1;
    for (int axis = 0; axis < rank; axis++)
        elements *= shape[axis];
    if (depth_of(c) == 0)
        return widened(optrace_zeros(optrace_dtype_of(a), rank, shape));
    if (elements > MAX_ELEMENTS / depth_of(c))
        ot_fail(FAIL_LIMIT, "it passes the limit of 2^56 multiplications");
    return ot_batched_product(a, b, family_of(c));
}

/* Each filter is a row, and each window a column. */
static optrace_tensor convolve_planes(const struct convolution *c)
{
    int64_t height = c->slides[0].steps, width = c->slides[1].steps;
    int64_t shape[] = {c->batches, c->groups, c->filters / c->groups, height * width};
    optrace_tensor windows = PERMUTE(windows_of(c->a, HEIGHT, c->slides), 0, 1, 4, 5, 2, 3);
    windows = RESHAPE(windows, c->batches, c->groups, depth_of(c), shape[3]);
    optrace_tensor filters = widened(RESHAPE(c->weight, c->groups, shape[2], depth_of(c)));
    filters = optrace_expand(filters, 4, (int64_t[]){c->batches, c->groups, shape[2], depth_of(c)});
    optrace_tensor result = multiply(c, filters, widened(windows), 4, shape);
    return RESHAPE(result, c->batches, c->filters, height, width);
}

/* Each window is a row, and each filter a column. The result has its channels last. */
static optrace_tensor convolve_pixels(const struct convolution *c)
{
    int64_t height = c->slides[0].steps, width = c->slides[1].steps;
    int64_t shape[] = {c->batches * height * width, c->filters};
    optrace_tensor pixels = PERMUTE(c->a, BATCH, HEIGHT, WIDTH, CHANNELS);
    optrace_tensor windows = PERMUTE(windows_of(pixels, 1, c->slides), 0, 1, 2, 4, 5, 3);
    windows = widened(RESHAPE(windows, shape[0], depth_of(c)));
    optrace_tensor filters = RESHAPE(PERMUTE(c->weight, 0, 2, 3, 1), c->filters, depth_of(c));
    optrace_tensor result =
        multiply(c, windows, optrace_transpose(widened(filters), 0, 1), 2, shape);
    return RESHAPE(result, c->batches, height, width, c->filters);
}

optrace_tensor ot_op_convolve(optrace_tensor a, optrace_tensor weight, int64_t sy, int64_t sx,
                              int64_t py, int64_t px, int64_t dy, int64_t dx, int64_t groups,
                              bool by_pixels)
{
    struct slide down = {.stride = sy, .padding = py, .dilation = dy};
    struct slide across = {.stride = sx, .padding = px, .dilation = dx};
    struct convolution c = {a, weight, .slides = {down, across}, .groups = groups};
    if (!check_shapes(&c, 2))
        return (optrace_tensor){0};
    return by_pixels ? convolve_pixels(&c) : convolve_planes(&c);
}

static optrace_tensor convolve(struct convolution c, int dimensions)
{
    c.a = ot_autocast(c.a);
    c.weight = ot_autocast(c.weight);
    c.bias = c.bias.id ? ot_autocast(c.bias) : c.bias;
    if (ot_failed() || !check_shapes(&c, dimensions) || !check_dtypes(&c))
        return (optrace_tensor){0};
    const struct tensor *a = tensor_of(c.a);
    bool has_batch = a->geometry.rank == dimensions + 2;
    bool has_channels_last = c.groups == 1 && c.channels > 1 &&
                             a->geometry.strides[has_batch] == 1 &&
                             geometry_elements(&a->geometry) > c.batches * c.channels;
    if (!has_batch)
        c.a = optrace_unsqueeze(c.a, BATCH);
    if (dimensions == 1) {
        c.a = optrace_unsqueeze(c.a, HEIGHT);
        c.weight = optrace_unsqueeze(c.weight, HEIGHT);
    }
    const struct slide *y = &c.slides[0], *x = &c.slides[1];
    optrace_tensor result = ot_convolve(c.a, c.weight, y->stride, x->stride, y->padding, x->padding,
                                        y->dilation, x->dilation, c.groups, has_channels_last);
    if (c.bias.id)
        result = optrace_add(result, has_channels_last ? c.bias : RESHAPE(c.bias, c.filters, 1, 1));
    if (dtype_is_encoded(a->dtype))
        result = optrace_cast(result, a->dtype);
    if (has_channels_last)
        result = PERMUTE(result, 0, 3, 1, 2);
    if (dimensions == 1)
        result = optrace_squeeze(result, HEIGHT);
    return has_batch ? result : optrace_squeeze(result, BATCH);
}

optrace_tensor ot_op_conv1d(optrace_tensor a, optrace_tensor weight, optrace_tensor bias,
                            int64_t stride, int64_t padding, int64_t dilation, int64_t groups)
{
    struct slide still = {.stride = 1, .dilation = 1};
    struct slide along = {.stride = stride, .padding = padding, .dilation = dilation};
    return convolve((struct convolution){a, weight, bias, {still, along}, .groups = groups}, 1);
}

optrace_tensor ot_op_conv2d(optrace_tensor a, optrace_tensor weight, optrace_tensor bias,
                            int64_t stride_y, int64_t stride_x, int64_t padding_y,
                            int64_t padding_x, int64_t dilation_y, int64_t dilation_x,
                            int64_t groups)
{
    struct slide down = {.stride = stride_y, .padding = padding_y, .dilation = dilation_y};
    struct slide across = {.stride = stride_x, .padding = padding_x, .dilation = dilation_x};
    return convolve((struct convolution){a, weight, bias, {down, across}, .groups = groups}, 2);
}
