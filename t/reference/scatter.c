/* Collects the elements that meet at each place, and reduces them as a row. */
#include "reference/scatter.h"

#include <math.h>
#include <stdlib.h>

#include "reference/ops.h"

static const enum ref_reduction reductions[] = {REF_sum, REF_amax, REF_amin};

static struct ref_value merge_row(enum ref_merge merge, struct ref_value *row, int64_t count,
                                  optrace_dtype dtype)
{
    if (merge == REF_KEEP_LAST || count == 1)
        return row[count - 1];
    struct ref_tensor terms = {SHAPE(count), {1}, .storage = row, .dtype = dtype};
    struct ref_tensor total = ref_reduce(reductions[merge], terms, 0, 0);
    struct ref_value result =
        total.dtype == dtype ? total.storage[0] : ref_convert(total.storage[0], total.dtype, dtype);
    ref_free(&total);
    return result;
}

struct ref_tensor ref_scatter(enum ref_merge merge, struct ref_tensor a, int axis,
                              struct ref_tensor index, struct ref_tensor source)
{
    struct ref_tensor result = ref_cast(a, a.dtype), converted = ref_cast(source, a.dtype);
    struct ref_tensor starts = a.shape.rank ? result : ref_unsqueeze(result, 0), from = converted;
    index = index.shape.rank ? index : ref_unsqueeze(index, 0);
    from = from.shape.rank ? from : ref_expand(from, index.shape);
    axis = ref_axis(axis, index.shape.rank);
    int64_t step = starts.strides[axis], count = ref_count(index.shape),
            places = ref_count(a.shape);
    starts.shape = from.shape = index.shape;
    starts.strides[axis] = 0;

    /* A list for each place, through the positions that go there, in their order and plus 1. */
    int64_t *first = ref_allocate(places, sizeof *first), *next = ref_allocate(count, sizeof *next);
    bool is_known = true;
    for (int64_t i = count - 1; is_known && i >= 0; i--) {
        is_known = !ref_at(&index, i)->unknown;
        int64_t place =
            is_known ? ref_at(&starts, i) - result.storage + ref_at(&index, i)->whole * step : 0;
        next[i] = first[place];
        first[place] = i + 1;
    }
    struct ref_value *row = ref_allocate(count + 1, sizeof *row);
    for (int64_t place = 0; place < places; place++) {
        int64_t length = 1;
        row[0] = result.storage[place];
        for (int64_t i = first[place]; i; i = next[i - 1])
            row[length++] = *ref_at(&from, i - 1);
        result.storage[place] = is_known ? merge_row(merge, row, length, a.dtype) : ref_unknown();
    }
    free(first);
    free(next);
    free(row);
    ref_free(&converted);
    return result;
}

struct ref_tensor ref_scatter_slices(enum ref_merge merge, struct ref_tensor a, int axis,
                                     struct ref_tensor index, struct ref_tensor source)
{
    if (a.shape.rank == 0)
        return ref_scatter(merge, a, axis, index, source);
    index = index.shape.rank ? index : ref_unsqueeze(index, 0);
    axis = ref_axis(axis, a.shape.rank);
    struct ref_shape shape = a.shape;
    shape.sizes[axis] = index.shape.sizes[0];
    for (int later = axis + 1; later < shape.rank; later++)
        index = ref_unsqueeze(index, -1);
    return ref_scatter(merge, a, axis, ref_expand(index, shape), source);
}

static struct ref_value of_no_elements(enum ref_merge merge, optrace_dtype dtype)
{
    bool is_lowest = merge == REF_KEEP_LARGEST;
    if (ref_dtypes[dtype].is_float)
        return ref_real(merge == REF_ADD_UP ? 0 : is_lowest ? -INFINITY : INFINITY);
    if (merge == REF_ADD_UP)
        return ref_whole(0, dtype);
    if (dtype == OPTRACE_BOOL || dtype == OPTRACE_U8)
        return ref_whole(is_lowest ? 0 : 255, dtype);
    int64_t highest = INT64_MAX >> (64 - ref_dtypes[dtype].bits);
    return ref_whole(is_lowest ? ~highest : highest, dtype);
}

struct ref_tensor ref_segments(enum ref_merge merge, struct ref_tensor a, int axis,
                               struct ref_tensor offsets)
{
    axis = ref_axis(axis, a.shape.rank);
    struct ref_shape shape = a.shape;
    shape.sizes[axis] = offsets.shape.sizes[0] - 1;
    bool widens = merge == REF_ADD_UP && !ref_dtypes[a.dtype].is_float;
    struct ref_tensor result = ref_empty(widens ? OPTRACE_I64 : a.dtype, shape);
    for (int64_t i = 0; i < shape.sizes[axis]; i++) {
        int64_t begin = ref_at(&offsets, i)->whole, length = ref_at(&offsets, i + 1)->whole - begin;
        struct ref_tensor place = ref_narrow(result, axis, i, 1), total = {0};
        if (length)
            total = ref_reduce(reductions[merge], ref_narrow(a, axis, begin, length), axis, 0);
        for (int64_t k = 0; k < ref_count(place.shape); k++)
            *ref_at(&place, k) = length ? *ref_at(&total, k) : of_no_elements(merge, result.dtype);
        ref_free(&total);
    }
    return result;
}
