#include "schedule/layout.h"

#include <string.h>

static bool add_slower_axis(struct layout *layout, struct size size, struct size stride)
{
    int last = layout->rank - 1;
    if (size_is(size, 1))
        return true;
    if (last >= 0 && size_equal(size_mul(layout->strides[last], layout->sizes[last]), stride)) {
        layout->sizes[last] = size_mul(layout->sizes[last], size);
        return true;
    }
    if (layout->rank == LAYOUT_MAX_RANK)
        return false;
    layout->sizes[layout->rank] = size;
    layout->strides[layout->rank++] = stride;
    return true;
}

struct layout ot_layout_of_lattice(struct lattice lattice)
{
    struct layout layout = {.offset = lattice.offset};
    for (int axis = lattice.rank - 1; axis >= 0; axis--)
        add_slower_axis(&layout, lattice.counts[axis], lattice.strides[axis]);
    return layout;
}

struct layout ot_layout_of(const struct sized_geometry *geometry)
{
    return ot_layout_of_lattice(lattice_of(geometry));
}

struct layout ot_layout_identity(struct size elements)
{
    struct layout layout = {0};
    add_slower_axis(&layout, elements, size_of(1));
    return layout;
}

struct layout ot_layout_along(struct size elements, struct size length, struct size inner)
{
    struct size outer = size_ceil_div(elements, size_mul(length, inner));
    return ot_layout_of(&(struct sized_geometry){
        .rank = 3, .shape = {outer, length, inner}, .strides = {[1] = size_of(1)}});
}

struct layout ot_layout_across(struct size elements, struct size length, struct size inner)
{
    struct size outer = size_ceil_div(elements, size_mul(length, inner));
    return ot_layout_of(&(struct sized_geometry){
        .rank = 3, .shape = {outer, length, inner}, .strides = {inner, size_of(0), size_of(1)}});
}

/* Reads `position` as digits, one for each axis of `layout`, and gives its offset. Adding positions
 * adds offsets as long as no digit carries, so `reach` keeps the most that each digit can be. A
 * constant that is one digit now is taken to stay one; the check of its reach makes that a
 * condition. */
static struct size advance(const struct layout *layout, struct size position, struct size times,
                           struct size *reach)
{
    struct size offset = size_of(0);
    for (int axis = 0; axis < layout->rank && !size_is(position, 0); axis++) {
        struct size size = layout->sizes[axis];
        bool is_last = axis + 1 == layout->rank ||
                       (size_is_constant(position) && size_actual(position) < size_actual(size));
        struct size rest = is_last ? size_of(0) : size_floor_div(position, size);
        struct size digit = size_sub(position, size_mul(rest, size));
        reach[axis] = size_add(reach[axis], size_mul(digit, times));
        offset = size_add(offset, size_mul(digit, layout->strides[axis]));
        position = rest;
    }
    return offset;
}

static bool add_run(struct layout *composed, const struct layout *second, struct size size,
                    struct size stride, struct size *reach)
{
    return add_slower_axis(composed, size,
                           advance(second, stride, size_sub(size, size_of(1)), reach));
}

bool ot_layout_compose(struct layout *result, const struct layout *first,
                       const struct layout *second)
{
    struct size reach[LAYOUT_MAX_RANK] = {0};
    struct layout composed = {
        .offset = size_add(second->offset, advance(second, first->offset, size_of(1), reach))};
    for (int axis = 0; axis < first->rank; axis++) {
        struct size size = first->sizes[axis], stride = first->strides[axis], border = size_of(1);
        /* An axis that runs over a border between the second layout's axes is split there. */
        for (int other = 0; !size_is(stride, 0) && other < second->rank - 1; other++) {
            struct size steps, rest;
            border = size_mul(border, second->sizes[other]);
            if (!ot_size_divide(border, stride, &steps) || size_is(steps, 1) ||
                !ot_size_divide(size, steps, &rest) || size_is(rest, 1))
                continue;
            if (!add_run(&composed, second, steps, stride, reach))
                return false;
            size = rest;
            stride = border;
        }
        if (!add_run(&composed, second, size, stride, reach))
            return false;
    }
    for (int axis = 0; axis < second->rank; axis++)
        if (size_actual(reach[axis]) >= size_actual(second->sizes[axis]))
            return false;
    for (int axis = 0; axis < second->rank; axis++)
        size_at_most(second->sizes[axis], reach[axis]);
    *result = composed;
    return true;
}

bool ot_layouts_equal(const struct layout *a, const struct layout *b)
{
    size_t bytes = (size_t)a->rank * sizeof *a->sizes;
    return a->rank == b->rank && size_equal(a->offset, b->offset) &&
           memcmp(a->sizes, b->sizes, bytes) == 0 && memcmp(a->strides, b->strides, bytes) == 0;
}

struct size ot_layout_stride_at(const struct layout *layout, struct size cut)
{
    for (int axis = 0; axis < layout->rank; axis++) {
        struct size rest;
        if (!ot_size_divide(cut, layout->sizes[axis], &rest))
            return size_mul(cut, layout->strides[axis]);
        cut = rest;
    }
    return size_of(0);
}

struct cuts ot_cuts_of_space(struct size elements)
{
    return (struct cuts){.count = 2, .at = {size_of(1), elements}};
}

struct cuts ot_cuts_of_shape(int rank, const struct size *shape)
{
    struct cuts cuts = ot_cuts_of_space(size_of(1));
    int count = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (size_is(shape[axis], 1))
            continue;
        cuts.at[count] = size_mul(cuts.at[count - 1], shape[axis]);
        cuts.count = ++count;
    }
    return cuts;
}

static bool add_cut(struct cuts *cuts, struct size cut)
{
    struct size quotient;
    int above = 1;
    for (; above < cuts->count && ot_size_divide(cut, cuts->at[above], &quotient); above++)
        if (size_is(quotient, 1))
            return true;
    if (above == cuts->count || !ot_size_divide(cuts->at[above], cut, &quotient) ||
        cuts->count > LAYOUT_MAX_RANK)
        return false;
    memmove(&cuts->at[above + 1], &cuts->at[above], (size_t)(cuts->count - above) * sizeof cut);
    cuts->at[above] = cut;
    cuts->count++;
    return true;
}

bool ot_cuts_add(struct cuts *cuts, const struct layout *layout)
{
    struct size cut = size_of(1);
    for (int axis = 0; axis < layout->rank - 1; axis++) {
        cut = size_mul(cut, layout->sizes[axis]);
        if (!add_cut(cuts, cut))
            return false;
    }
    return true;
}
