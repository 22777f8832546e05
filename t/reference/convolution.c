/* Convolutions, from their definition. */
#include <stdlib.h>

#include "reference/ops.h"

enum { STRIDE, PADDING = 2, DILATION = 4, GROUPS = 6 };

static struct ref_value element(const struct ref_tensor *t, int64_t first, int64_t second,
                                int64_t y, int64_t x)
{
    const int64_t *sizes = t->shape.sizes;
    if (y < 0 || y >= sizes[2] || x < 0 || x >= sizes[3])
        return ref_dtypes[t->dtype].is_float ? ref_real(0) : ref_whole(0, t->dtype);
    return *ref_at(t, (((((first * sizes[1]) + second) * sizes[2]) + y) * sizes[3]) + x);
}

/* With one group, it has its channels last in memory if the input has. */
static struct ref_tensor empty_result(const struct ref_tensor *a, struct ref_shape shape,
                                      int64_t groups)
{
    const int64_t *in = a->shape.sizes, *out = shape.sizes;
    if (groups > 1 || in[1] < 2 || a->strides[1] != 1 || in[0] * in[2] * in[3] <= in[0])
        return ref_empty(a->dtype, shape);
    return ref_permute(ref_empty(a->dtype, SHAPE(out[0], out[2], out[3], out[1])),
                       (int64_t[]){0, 3, 1, 2});
}

static struct ref_tensor convolve(struct ref_tensor a, struct ref_tensor weight,
                                  const struct ref_tensor *bias, const int64_t *settings)
{
    const int64_t *filter = weight.shape.sizes;
    struct ref_shape shape = SHAPE(a.shape.sizes[0], filter[0], 0, 0);
    for (int i = 0; i < 2; i++)
        shape.sizes[2 + i] = ((a.shape.sizes[2 + i] + (2 * settings[PADDING + i]) -
                               (settings[DILATION + i] * (filter[2 + i] - 1)) - 1) /
                              settings[STRIDE + i]) +
                             1;
    struct ref_tensor result = empty_result(&a, shape, settings[GROUPS]);
    optrace_dtype dtype = ref_computed(a.dtype);
    int64_t taps = filter[2] * filter[3], depth = filter[1] * taps;
    int64_t width = shape.sizes[3], plane = shape.sizes[2] * width, count = ref_count(shape);
    struct ref_value *terms = ref_allocate(depth + 1, sizeof *terms);
    for (int64_t i = 0; i < count; i++) {
        int64_t image = i / plane / filter[0], number = i / plane % filter[0];
        int64_t first_channel = number / (filter[0] / settings[GROUPS]) * filter[1];
        int64_t top = (i % plane / width * settings[STRIDE]) - settings[PADDING];
        int64_t left = (i % width * settings[STRIDE + 1]) - settings[PADDING + 1];
        for (int64_t k = 0; k < depth; k++) {
            int64_t channel = k / taps, y = k % taps / filter[3], x = k % filter[3];
            struct ref_value pair[] = {element(&a, image, first_channel + channel,
                                               top + (y * settings[DILATION]),
                                               left + (x * settings[DILATION + 1])),
                                       element(&weight, number, channel, y, x)};
            terms[k] = ref_apply(REF_mul, dtype, pair);
        }
        if (bias)
            terms[depth] = *ref_at(bias, number);
        *ref_at(&result, i) =
            ref_promote(ref_total(terms, depth + (bias != NULL), dtype), dtype, a.dtype);
    }
    free(terms);
    return result;
}

struct ref_tensor ref_convolve(struct ref_tensor a, struct ref_tensor weight,
                               const struct ref_tensor *bias, const int64_t *settings)
{
    bool has_batch = a.shape.rank == weight.shape.rank, is_flat = weight.shape.rank == 3;
    a = has_batch ? a : ref_unsqueeze(a, 0);
    struct ref_tensor result =
        is_flat ? convolve(ref_unsqueeze(a, 2), ref_unsqueeze(weight, 2), bias, settings)
                : convolve(a, weight, bias, settings);
    result = is_flat ? ref_squeeze(result, 2) : result;
    result = has_batch ? result : ref_squeeze(result, 0);
    result.is_view = false;
    return result;
}
