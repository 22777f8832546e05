/* Convolutions: strides, padding, dilation, groups, memory orders and dtypes, and what they refuse.
 */
#include "programs/check.h"
#include "support/random.h"
#include "support/tap.h"

#include <stdlib.h>
#include <string.h>

/* For the rows and the columns, or for one axis the second. */
struct layer {
    int64_t batch, channels, size[2], filters, taps[2];
    int64_t stride[2], padding[2], dilation[2], groups;
    bool is_flat, has_bias, has_channels_last;
    optrace_dtype dtype;
};

static int images(struct program *p, const struct layer *layer, int64_t count, int64_t channels,
                  const int64_t *size)
{
    struct ref_shape shape = layer->has_channels_last ? SHAPE(count, size[0], size[1], channels)
                                                      : SHAPE(count, channels, size[0], size[1]);
    int t = emit_input(p, layer->dtype, shape, (struct data){DATA_SMALL, 0});
    t = layer->has_channels_last ? EMIT1(p, permute, t, 0, 3, 1, 2) : t;
    return layer->is_flat ? EMIT1(p, squeeze, t, 2) : t;
}

static int convolve(struct program *p, struct layer layer)
{
    int a = images(p, &layer, layer.batch, layer.channels, layer.size);
    int weight = images(p, &layer, layer.filters, layer.channels / layer.groups, layer.taps);
    int bias = emit_input(p, layer.dtype, SHAPE(layer.filters), (struct data){DATA_SMALL, 0});
    a = layer.batch == 1 && layer.has_bias ? EMIT1(p, squeeze, a, 0) : a;
    return emit(p,
                (struct statement){.kind = DO_convolve,
                                   .operand_count = 2 + layer.has_bias,
                                   .operands = {a, weight, bias},
                                   .integers = {layer.stride[0], layer.stride[1], layer.padding[0],
                                                layer.padding[1], layer.dilation[0],
                                                layer.dilation[1], layer.groups}});
}

static void test_layers(bool has_channels_last)
{
    static const struct layer layers[] = {
        {2, 121, {7, 11}, 13, {3, 3}, {1, 1}, {1, 1}, {1, 1}, 1, .has_bias = true},
        {1, 3, {21, 40}, 18, {5, 3}, {2, 2}, {2, 0}, {1, 2}, 1, .dtype = OPTRACE_F16},
        {1, 6, {9, 19}, 6, {3, 3}, {1, 1}, {1, 1}, {1, 1}, 6, .has_bias = true},
        {2, 4, {1, 37}, 22, {1, 4}, {1, 3}, {0, 5}, {1, 2}, 2, true, .dtype = OPTRACE_I32},
    };
    struct program *p = new_traced_program();
    for (int i = 0; i < COUNT(layers); i++) {
        struct layer layer = layers[i];
        layer.has_channels_last = has_channels_last;
        emit_keep(p, emit_pointwise(p, REF_relu, convolve(p, layer), 0, 0));
    }
    test_program(p, "convolutions with the channels", has_channels_last ? "last" : "first");
}

static void test_empty_axes(void)
{
    struct program *p = new_traced_program();
    for (int i = 0; i < 3; i++)
        emit_keep(p, convolve(p, (struct layer){i == 0 ? 0 : 2,
                                                i == 1 ? 0 : 2,
                                                {3, 3},
                                                i == 2 ? 0 : 2,
                                                {2, 2},
                                                {1, 1},
                                                {0, 0},
                                                {1, 1},
                                                1,
                                                .has_bias = true}));
    test_program(p, "convolutions with", "no images, channels or filters");
}

static struct layer random_layer(uint64_t *state)
{
    struct layer layer = {.batch = random_between(state, 1, 2)};
    layer.groups = random_between(state, 0, 2) ? 1 : random_between(state, 2, 4);
    layer.channels = layer.groups * random_between(state, 1, layer.groups > 1 ? 3 : 19);
    layer.filters = layer.groups * random_between(state, 1, layer.groups > 1 ? 3 : 19);
    layer.is_flat = !random_between(state, 0, 3);
    layer.has_bias = random_between(state, 0, 1);
    layer.has_channels_last = random_between(state, 0, 1);
    layer.dtype = random_between(state, 0, 1)
                      ? OPTRACE_F32
                      : (optrace_dtype)random_between(state, 0, REF_DTYPES - 1);
    layer.dtype = layer.dtype == OPTRACE_BOOL ? OPTRACE_F64 : layer.dtype;
    for (int i = 0; i < 2; i++) {
        int64_t most = layer.is_flat && i == 0 ? 1 : 3;
        layer.taps[i] = random_between(state, 1, most);
        layer.stride[i] = random_between(state, 1, most);
        layer.dilation[i] = random_between(state, 1, most);
        layer.padding[i] = random_between(state, 0, most - 1);
        layer.size[i] =
            (layer.taps[i] - 1) * layer.dilation[i] + random_between(state, 1, 9 * most - 8);
    }
    return layer;
}

static void test_random_layers(int programs)
{
    for (uint64_t state = 1; programs-- > 0;) {
        struct program *p = new_traced_program();
        for (int i = 0; i < 4; i++)
            emit_keep(p, convolve(p, random_layer(&state)));
        test_program(p, "convolutions with", "random settings");
    }
}

#define SIZES(...)                                                  \
    sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), (int64_t[]) \
    {                                                               \
        __VA_ARGS__                                                 \
    }

/* Layers differ in their settings, and then images in their size, which gives a general plan. */
static void test_memory(bool has_channels_last)
{
    bool is_lean = true;
    for (int i = 0; i < 4; i++) {
        int64_t channels = i ? 32 : 24, stride = i ? 1 : 2, side = 64 + (i > 1 ? 8 * i : 0);
        optrace_scope arena = optrace_enter_arena();
        optrace_tensor x =
            has_channels_last
                ? optrace_permute(optrace_ones(OPTRACE_F32, SIZES(1, side, side, channels)), 4,
                                  (int[]){0, 3, 1, 2})
                : optrace_ones(OPTRACE_F32, SIZES(1, channels, side, side));
        optrace_tensor weight = optrace_ones(OPTRACE_F32, SIZES(32, channels, 5, 5));
        optrace_device_synchronize();
        optrace_empty_cache();
        int64_t held = optrace_counter("held_bytes");
        optrace_tensor y =
            optrace_conv2d(x, weight, (optrace_tensor){0}, stride, stride, 2, 2, 1, 1, 1);
        held = optrace_counter("held_bytes") - held;
        for (int axis = 0; axis < 4; axis++)
            y = optrace_select(y, 0, 0);
        float corner = 0;
        optrace_read(y, &corner, sizeof corner);
        is_lean &= corner == 9.0F * (float)channels && held < 3 * channels * side * side * 4;
        optrace_exit(arena);
    }
    tap_ok(is_lean, "no convolution makes an unrolled copy of an input with its channels %s",
           has_channels_last ? "last" : "first");
}

static void expect_refusal(optrace_tensor result, const char *words)
{
    tap_ok(!result.id && optrace_error() && strstr(optrace_error()->message, words),
           "a convolution says: %s", words);
    optrace_clear_error();
}

static void test_refusals(void)
{
    optrace_scope arena = optrace_enter_arena(), fake = optrace_enter_fake();
    optrace_tensor x = optrace_empty(OPTRACE_F32, SIZES(2, 4, 9)), none = {0};
    optrace_tensor weight = optrace_empty(OPTRACE_F32, SIZES(6, 4, 3));
    expect_refusal(optrace_conv1d(x, weight, none, 0, 0, 1, 1), "the stride is 0");
    expect_refusal(optrace_conv1d(x, weight, none, 1, -1, 1, 1), "the padding is -1");
    expect_refusal(optrace_conv1d(x, weight, none, 1, INT64_MAX, 1, 1), "passes the limit");
    expect_refusal(optrace_conv1d(x, weight, none, 1, 0, INT64_MAX, 1), "does not fit in 9");
    expect_refusal(optrace_conv1d(x, weight, none, 1, 0, 1, 2), "in 2 groups");
    expect_refusal(optrace_conv1d(x, weight, x, 1, 0, 1, 1), "there are 6 filters");
    expect_refusal(optrace_conv2d(x, weight, none, 1, 1, 0, 0, 1, 1, 1), "must have 4 axes");
    expect_refusal(optrace_conv1d(x, optrace_cast(weight, OPTRACE_I32), none, 1, 0, 1, 1),
                   "weight is i32");
    optrace_exit(fake);
    optrace_exit(arena);
}

int main(void)
{
    keep_no_kernels();
    if (!have_device())
        return 0;
    test_layers(false);
    test_layers(true);
    test_empty_axes();
    test_random_layers(getenv("OPTRACE_TEST_ALL") ? 30 : 0);
    test_memory(false);
    test_memory(true);
    test_refusals();
    return tap_done();
}
