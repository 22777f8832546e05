/* The twenty convolutions of ResNet-18, each with tensors of its own, against PyTorch's. */
#include "harness.h"

#include <stdio.h>

static const struct layer {
    int count, channels, side, filters, taps, stride;
} layers[] = {{1, 3, 224, 64, 7, 2},   {4, 64, 56, 64, 3, 1},   {1, 64, 56, 128, 3, 2},
              {1, 64, 56, 128, 1, 2},  {3, 128, 28, 128, 3, 1}, {1, 128, 28, 256, 3, 2},
              {1, 128, 28, 256, 1, 2}, {3, 256, 14, 256, 3, 1}, {1, 256, 14, 512, 3, 2},
              {1, 256, 14, 512, 1, 2}, {3, 512, 7, 512, 3, 1}};

enum { LAYERS = sizeof layers / sizeof *layers, MAX_CALLS = 20, CHECKED_FILTER = 5 };

static struct call {
    const struct layer *layer;
    optrace_tensor x, weight;
} calls[MAX_CALLS];
static int call_count;

static optrace_tensor convolve(const struct call *call)
{
    int64_t stride = call->layer->stride, padding = call->layer->taps / 2;
    return optrace_conv2d(call->x, call->weight, (optrace_tensor){0}, stride, stride, padding,
                          padding, 1, 1, 1);
}

static void library_step(int k)
{
    (void)k;
    for (int i = 0; i < call_count; i++) {
        optrace_scope trace = optrace_enter_trace("convolution");
        optrace_tensor result = optrace_keep(convolve(&calls[i]));
        optrace_exit(trace);
        optrace_free(result);
    }
}

static optrace_tensor upload_images(const int64_t *shape, const float *data, bool has_channels_last)
{
    optrace_tensor images = upload(OPTRACE_F32, 4, shape, data);
    if (!has_channels_last)
        return images;
    optrace_tensor pixels = optrace_clone(optrace_permute(images, 4, (int[]){0, 2, 3, 1}));
    optrace_free(images);
    return optrace_permute(pixels, 4, (int[]){0, 3, 1, 2});
}

static float element_of_result(const struct layer *layer, const float *image, const float *filter,
                               int top, int left)
{
    double sum = 0;
    for (int channel = 0; channel < layer->channels; channel++)
        for (int y = top; y < top + layer->taps; y++)
            for (int x = left; x < left + layer->taps; x++, filter++)
                if (y >= 0 && y < layer->side && x >= 0 && x < layer->side)
                    sum += *filter * image[(channel * layer->side + y) * layer->side + x];
    return (float)sum;
}

/* One filter's result on the last image is checked. Gives the multiplications. */
static int64_t add_call(const struct layer *layer, int64_t batch, bool has_channels_last)
{
    int64_t image_size = (int64_t)layer->channels * layer->side * layer->side;
    int64_t filter_size = (int64_t)layer->channels * layer->taps * layer->taps;
    float *x = random_floats(batch * image_size, -1, 1);
    float *weight = random_floats(layer->filters * filter_size, -1, 1);
    struct call *call = &calls[call_count++];
    *call = (struct call){
        layer,
        upload_images((int64_t[]){batch, layer->channels, layer->side, layer->side}, x,
                      has_channels_last),
        upload_images((int64_t[]){layer->filters, layer->channels, layer->taps, layer->taps},
                      weight, has_channels_last)};
    int side = layer->side / layer->stride;
    float *wanted = allocate((int64_t)side * side, sizeof *wanted);
    for (int i = 0; i < side * side; i++)
        wanted[i] = element_of_result(
            layer, x + (batch - 1) * image_size, weight + CHECKED_FILTER * filter_size,
            i / side * layer->stride - layer->taps / 2, i % side * layer->stride - layer->taps / 2);
    optrace_scope trace = optrace_enter_trace("convolution");
    optrace_tensor result = optrace_keep(convolve(call));
    optrace_exit(trace);
    require_close("a convolution", optrace_select(optrace_select(result, 0, -1), 0, CHECKED_FILTER),
                  wanted, 1e-5);
    return batch * side * side * layer->filters * filter_size;
}

static void time_layers(const char *work, int64_t batch, bool has_channels_last)
{
    optrace_scope arena = optrace_enter_arena();
    int64_t terms = call_count = 0;
    for (const struct layer *layer = layers; layer < layers + LAYERS; layer++)
        for (int i = 0; i < layer->count; i++)
            terms += add_call(layer, batch, has_channels_last);
    char set_up[64];
    snprintf(set_up, sizeof set_up, "convolutions %d %s", (int)batch,
             has_channels_last ? "last" : "first");
    time_row((struct row){work, terms, library_step, in_pytorch("eager", set_up), 1.0});
    optrace_exit(arena);
}

static void run(double scale)
{
    time_layers("ResNet-18's convolutions, channels first", scaled(1, scale), false);
    time_layers("ResNet-18's convolutions, channels last", scaled(1, scale), true);
}

WORKLOAD("convolutions", run)
