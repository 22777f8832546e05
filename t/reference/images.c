/* Pooling and resizing, one element of the result at a time. */
#include "reference/shape.h"

#include <math.h>
#include <stdlib.h>

struct pool_axis {
    int64_t length, size, stride, padding, dilation, count;
};

/* Counts the windows by trying each. */
static struct pool_axis pool_axis(int64_t length, int64_t size, const int64_t *integers, bool ceils)
{
    struct pool_axis axis = {
        length, size, integers[POOL_STRIDE], integers[POOL_PADDING], integers[POOL_DILATION], 0};
    int64_t start = -axis.padding, span = ((size - 1) * axis.dilation) + 1;
    for (; start + span <= length + axis.padding; start += axis.stride)
        axis.count++;
    axis.count += ceils && start - axis.stride + span < length + axis.padding && start < length;
    return axis;
}

static struct ref_value average(const struct ref_value *terms, int64_t count, int64_t divisor,
                                optrace_dtype dtype)
{
    if (!ref_dtypes[dtype].is_float) {
        struct ref_value sum = ref_total(terms, count, OPTRACE_I64);
        return sum.unknown || !divisor ? sum : ref_whole(sum.whole / divisor, dtype);
    }
    optrace_dtype work = dtype == OPTRACE_F64 ? OPTRACE_F64 : OPTRACE_F32;
    struct ref_value pair[] = {ref_total(terms, count, work), ref_real((double)divisor)};
    return ref_promote(ref_apply(REF_div, work, pair), work, dtype);
}

static struct ref_value largest(const struct ref_value *terms, int64_t count, optrace_dtype dtype)
{
    int64_t lowest = dtype == OPTRACE_U8 || dtype == OPTRACE_BOOL
                         ? 0
                         : INT64_MIN >> (64 - (8 * ref_dtypes[dtype].bytes));
    struct ref_value best =
        ref_dtypes[dtype].is_float ? ref_real(-INFINITY) : ref_whole(lowest, dtype);
    for (int64_t i = 0; i < count; i++)
        best = ref_apply(REF_maximum, dtype, (struct ref_value[]){best, terms[i]});
    return best;
}

struct ref_tensor ref_pool(enum ref_shape_op op, struct ref_tensor a, const int64_t *integers,
                           struct ref_shape window)
{
    int last = a.shape.rank - 1, has_y = window.rank == 2;
    bool ceils = integers[POOL_CEIL];
    struct pool_axis x =
        pool_axis(a.shape.sizes[last], window.sizes[has_y], integers + has_y, ceils);
    struct pool_axis y = {1, 1, 1, 0, 1, 1};
    struct ref_shape shape = a.shape;
    shape.sizes[last] = x.count;
    if (has_y) {
        y = pool_axis(a.shape.sizes[last - 1], window.sizes[0], integers, ceils);
        shape.sizes[last - 1] = y.count;
    }
    struct ref_tensor result = ref_empty(a.dtype, shape);
    struct ref_value *terms = ref_allocate(x.size * y.size, sizeof *terms);
    for (int64_t i = ref_count(shape); x.count && y.count && i-- > 0;) {
        int64_t count = 0, with_padding = 0, image = i / x.count / y.count;
        for (int64_t k = 0; k < x.size * y.size; k++) {
            int64_t row =
                (i / x.count % y.count * y.stride) + (k / x.size * y.dilation) - y.padding;
            int64_t column = (i % x.count * x.stride) + (k % x.size * x.dilation) - x.padding;
            with_padding += row < y.length + y.padding && column < x.length + x.padding;
            if (row >= 0 && row < y.length && column >= 0 && column < x.length)
                terms[count++] = *ref_at(&a, (((image * y.length) + row) * x.length) + column);
        }
        result.storage[i] =
            op == REF_max_pool
                ? largest(terms, count, a.dtype)
                : average(terms, count, integers[POOL_COUNTS_PADDING] ? with_padding : count,
                          a.dtype);
    }
    free(terms);
    return result;
}

static int64_t nearest(int64_t place, int64_t from, int64_t to)
{
    int64_t index = (int64_t)((float)place * ((float)from / (float)to));
    return index < from ? index : from - 1;
}

static double source_place(int64_t place, int64_t from, int64_t to, bool aligns_corners)
{
    if (aligns_corners)
        return to > 1 ? (double)place * (double)(from - 1) / (double)(to - 1) : 0;
    double middle = (((double)place + 0.5) * (double)from / (double)to) - 0.5;
    return fmin(fmax(middle, 0), (double)(from - 1));
}

/* Each element near the place has a share, which falls off with its distance. A rounded place
 * shifts a little weight to or from any of them. */
static struct ref_value interpolate(const struct ref_tensor *a, int64_t image, double y, double x)
{
    const int64_t *sides = &a->shape.sizes[a->shape.rank - 2];
    double low = 0, high = 0, reach = 0;
    for (int64_t k = 0; k < 16; k++) {
        int64_t row = (int64_t)y - 1 + (k / 4), column = (int64_t)x - 1 + (k % 4);
        if (row < 0 || row >= sides[0] || column < 0 || column >= sides[1])
            continue;
        struct ref_value element = ref_convert(
            *ref_at(a, (((image * sides[0]) + row) * sides[1]) + column), a->dtype, OPTRACE_F64);
        if (element.unknown || !(ref_magnitude(element) < 1e15))
            return ref_unknown();
        double share = fmax(1 - fabs((double)row - y), 0) * fmax(1 - fabs((double)column - x), 0);
        low += share * element.low;
        high += share * element.high;
        reach = fmax(reach, ref_magnitude(element));
    }
    double epsilon = ref_dtypes[a->dtype == OPTRACE_F64 ? OPTRACE_F64 : OPTRACE_F32].epsilon;
    struct ref_value value = ref_widen(ref_range(low, high), (8 + (4 * (x + y))) * epsilon * reach);
    if (!ref_dtypes[a->dtype].is_float)
        value = ref_range(rint(value.low), rint(value.high));
    return ref_convert(value, OPTRACE_F64, a->dtype);
}

struct ref_tensor ref_resize(enum ref_shape_op op, struct ref_tensor a, const int64_t *integers)
{
    struct ref_shape shape = a.shape;
    const int64_t *from = &a.shape.sizes[shape.rank - 2];
    int64_t height = integers[0], width = integers[1];
    shape.sizes[shape.rank - 2] = height;
    shape.sizes[shape.rank - 1] = width;
    struct ref_tensor result = ref_empty(a.dtype, shape);
    for (int64_t i = ref_count(shape); i-- > 0;) {
        int64_t image = i / width / height, row = i / width % height, column = i % width;
        if (op == REF_resize_bilinear)
            result.storage[i] =
                interpolate(&a, image, source_place(row, from[0], height, integers[2]),
                            source_place(column, from[1], width, integers[2]));
        else
            result.storage[i] =
                *ref_at(&a, (((image * from[0]) + nearest(row, from[0], height)) * from[1]) +
                                nearest(column, from[1], width));
    }
    return result;
}
