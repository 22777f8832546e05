#include "reference/tensor.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

void *ref_allocate(int64_t count, size_t size)
{
    void *memory = calloc((size_t)count + 1, size);
    if (memory == NULL) {
        puts("Bail out! The reference interpreter ran out of memory.");
        exit(EXIT_FAILURE);
    }
    return memory;
}

int64_t ref_count(struct ref_shape shape)
{
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        count *= shape.sizes[axis];
    return count;
}

bool ref_broadcast(struct ref_shape *shape, struct ref_shape other)
{
    struct ref_shape both = {.rank = shape->rank > other.rank ? shape->rank : other.rank};
    for (int back = 1; back <= both.rank; back++) {
        int64_t a = back <= shape->rank ? shape->sizes[shape->rank - back] : 1;
        int64_t b = back <= other.rank ? other.sizes[other.rank - back] : 1;
        if (a != b && a != 1 && b != 1)
            return false;
        both.sizes[both.rank - back] = a == 1 ? b : a;
    }
    *shape = both;
    return true;
}

int ref_axis(int64_t axis, int rank)
{
    return (int)(axis < 0 ? axis + rank : axis);
}

struct ref_tensor ref_empty(optrace_dtype dtype, struct ref_shape shape)
{
    struct ref_tensor t = {.dtype = dtype, .shape = shape};
    int64_t count = 1;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        t.strides[axis] = count;
        count *= shape.sizes[axis];
    }
    t.storage = ref_allocate(count, sizeof *t.storage);
    for (int64_t i = 0; i < count; i++)
        t.storage[i].unknown = true;
    return t;
}

void ref_free(struct ref_tensor *t)
{
    if (!t->is_view)
        free(t->storage);
    t->storage = NULL;
}

struct ref_value *ref_at(const struct ref_tensor *t, int64_t position)
{
    int64_t offset = t->offset;
    for (int axis = t->shape.rank - 1; axis > 0; axis--) {
        offset += position % t->shape.sizes[axis] * t->strides[axis];
        position /= t->shape.sizes[axis];
    }
    return &t->storage[offset + (position * t->strides[0])];
}

/* Windows that interleave count too, even if they share no element. */
bool ref_repeats_elements(const struct ref_tensor *t)
{
    for (int axis = 0; axis < t->shape.rank; axis++) {
        int64_t span = 0;
        for (int other = 0; other < t->shape.rank; other++)
            if (other != axis && t->strides[other] <= t->strides[axis] && t->shape.sizes[other])
                span += (t->shape.sizes[other] - 1) * t->strides[other];
        if (t->shape.sizes[axis] > 1 && t->strides[axis] <= span)
            return true;
    }
    return false;
}

struct ref_tensor ref_cast(struct ref_tensor a, optrace_dtype dtype)
{
    struct ref_tensor result = ref_empty(dtype, a.shape);
    int64_t count = ref_count(a.shape);
    for (int64_t i = 0; i < count; i++)
        result.storage[i] = ref_convert(*ref_at(&a, i), a.dtype, dtype);
    return result;
}

void ref_copy(struct ref_tensor dst, struct ref_tensor src)
{
    struct ref_tensor before = ref_cast(ref_expand(src, dst.shape), dst.dtype);
    int64_t count = ref_count(dst.shape);
    for (int64_t i = 0; i < count; i++)
        *ref_at(&dst, i) = before.storage[i];
    ref_free(&before);
}

void ref_fill(struct ref_tensor dst, double value)
{
    struct ref_value element = ref_real(value);
    ref_copy(dst, (struct ref_tensor){.dtype = OPTRACE_F64, .storage = &element});
}

struct ref_tensor ref_arange(optrace_dtype dtype, double start, double stop, double step)
{
    int64_t count = (int64_t)ceil(((dtype == OPTRACE_I64 ? trunc(stop) : stop) - start) / step);
    struct ref_tensor result = ref_empty(dtype, SHAPE(count));
    for (int64_t i = 0; i < count; i++) {
        double distance = (double)i * step;
        double error = 2 * ref_dtypes[dtype].epsilon * (fabs(start) + fabs(distance));
        bool exact = start == rint(start) && step == rint(step) && error < 1;
        struct ref_value value = ref_widen(ref_real(start + distance), exact ? 0 : error);
        result.storage[i] = ref_promote(value, OPTRACE_F64, dtype);
    }
    return result;
}
