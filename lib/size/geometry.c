#include "size/geometry.h"

#include "size/table.h"

struct sized_geometry ot_sized_constants(const struct geometry *plain)
{
    struct sized_geometry geometry = {.rank = plain->rank, .offset = size_of(plain->offset)};
    for (int axis = 0; axis < plain->rank; axis++) {
        geometry.shape[axis] = size_of(plain->shape[axis]);
        geometry.strides[axis] = size_of(plain->strides[axis]);
    }
    return geometry;
}

struct sized_geometry ot_sized_row_major(int rank, const struct size *shape)
{
    struct sized_geometry geometry = {.rank = rank};
    for (int axis = rank; axis-- > 0;) {
        geometry.shape[axis] = shape[axis];
        geometry.strides[axis] =
            axis + 1 == rank ? size_of(1) : size_mul(geometry.strides[axis + 1], shape[axis + 1]);
    }
    return geometry;
}

bool ot_sized_is_row_major(const struct sized_geometry *geometry)
{
    struct sized_geometry dense = ot_sized_row_major(geometry->rank, geometry->shape);
    dense.offset = geometry->offset;
    return ot_sized_equal(geometry, &dense);
}

bool ot_sized_repeats(const struct sized_geometry *geometry)
{
    for (int axis = 0; axis < geometry->rank; axis++)
        if (size_is(geometry->strides[axis], 0) && !size_is(geometry->shape[axis], 1))
            return true;
    return false;
}

bool ot_sized_equal(const struct sized_geometry *a, const struct sized_geometry *b)
{
    bool equal = a->rank == b->rank && size_equal(a->offset, b->offset);
    for (int axis = 0; equal && axis < a->rank; axis++)
        equal = size_equal(a->shape[axis], b->shape[axis]) &&
                (size_is(a->shape[axis], 1) || size_equal(a->strides[axis], b->strides[axis]));
    return equal;
}

struct sized_geometry ot_sized_expand(const struct sized_geometry *geometry,
                                      const struct sized_geometry *space)
{
    struct sized_geometry expanded = *space;
    expanded.offset = geometry->offset;
    for (int axis = 0, own = geometry->rank - space->rank; axis < space->rank; axis++, own++)
        expanded.strides[axis] =
            own < 0 || size_is(geometry->shape[own], 1) ? size_of(0) : geometry->strides[own];
    return expanded;
}

static int64_t value_of(struct size size, const int64_t *values)
{
    return values ? size_value(size, values) : size_actual(size);
}

struct geometry ot_sized_evaluate(const struct sized_geometry *geometry, const int64_t *values)
{
    struct geometry plain = {.rank = geometry->rank, .offset = value_of(geometry->offset, values)};
    for (int axis = 0; axis < geometry->rank; axis++) {
        plain.shape[axis] = value_of(geometry->shape[axis], values);
        plain.strides[axis] = value_of(geometry->strides[axis], values);
    }
    return plain;
}

/* How far it reaches along the axes whose strides are no multiples of the period, which may be 0.
 */
static struct size span_within(struct lattice lattice, struct size period)
{
    struct size span = size_of(1), quotient;
    for (int axis = 0; axis < lattice.rank; axis++)
        if (!ot_size_divide(lattice.strides[axis], period, &quotient))
            span = size_add(
                span, size_mul(size_sub(lattice.counts[axis], size_of(1)), lattice.strides[axis]));
    return span;
}

/* Whether `b` starts after `a` ends, and ends before `a` starts again, modulo the period. */
static bool keep_after(struct lattice a, struct lattice b, struct size period)
{
    struct size distance = size_sub(b.offset, a.offset), a_span = span_within(a, period);
    bool repeats = !size_is(period, 0);
    if (size_actual(distance) < 0 || (repeats && size_actual(period) == 0))
        return false;
    struct size start =
        repeats ? size_sub(distance, size_mul(size_floor_div(distance, period), period)) : distance;
    struct size end = size_add(start, span_within(b, period));
    if (size_actual(start) < size_actual(a_span) ||
        (repeats && size_actual(end) > size_actual(period)))
        return false;
    return size_at_most(a_span, start) && (!repeats || size_at_most(end, period));
}

static bool keep_apart(struct lattice a, struct lattice b, struct size period)
{
    return keep_after(a, b, period) || keep_after(b, a, period);
}

static bool is_constant(struct lattice lattice)
{
    bool constant = true;
    for (int axis = 0; axis < lattice.rank; axis++)
        constant &=
            size_is_constant(lattice.counts[axis]) && size_is_constant(lattice.strides[axis]);
    return constant;
}

/* Two slices of one tensor are apart along some axis, and so modulo the next larger stride. */
void ot_keep_disjoint(struct lattice a, struct lattice b)
{
    struct size distance = size_sub(b.offset, a.offset);
    if ((size_is_constant(distance) && is_constant(a) && is_constant(b)) ||
        keep_apart(a, b, size_of(0)))
        return;
    for (int i = 0; i < a.rank + b.rank; i++) {
        struct size period = i < a.rank ? a.strides[i] : b.strides[i - a.rank];
        if (!size_is(period, 0) && keep_apart(a, b, period))
            return;
    }
    size_fix(distance);
    for (int i = 0; i < a.rank + b.rank; i++) {
        size_fix(i < a.rank ? a.counts[i] : b.counts[i - a.rank]);
        size_fix(i < a.rank ? a.strides[i] : b.strides[i - a.rank]);
    }
}
