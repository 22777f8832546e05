#include "schedule/layout.h"

#include <string.h>

static bool add_slower_axis(struct layout *layout, int64_t size, int64_t stride)
{
    int last = layout->rank - 1;
    if (size == 1)
        return true;
    if (last >= 0 && layout->strides[last] * layout->sizes[last] == stride) {
        layout->sizes[last] *= size;
        return true;
    }
    if (layout->rank == LAYOUT_MAX_RANK)
        return false;
    layout->sizes[layout->rank] = size;
    layout->strides[layout->rank++] = stride;
    return true;
}

struct layout ot_layout_of(const struct geometry *geometry)
{
    struct layout layout = {.offset = geometry->offset};
    for (int axis = geometry->rank - 1; axis >= 0; axis--)
        add_slower_axis(&layout, geometry->shape[axis], geometry->strides[axis]);
    return layout;
}

struct layout ot_layout_identity(int64_t elements)
{
    return ot_layout_along(elements, elements, 1);
}

struct layout ot_layout_along(int64_t elements, int64_t length, int64_t inner)
{
    return ot_layout_of(&(struct geometry){
        .rank = 3, .shape = {elements / length / inner, length, inner}, .strides = {0, 1, 0}});
}

struct layout ot_layout_across(int64_t elements, int64_t length, int64_t inner)
{
    return ot_layout_of(&(struct geometry){
        .rank = 3, .shape = {elements / length / inner, length, inner}, .strides = {inner, 0, 1}});
}

/* Reads `position` as digits, one for each axis of `layout`, and gives its offset. Adding positions
 * adds offsets as long as no digit carries, so `reach` keeps the most that each digit can be. */
static int64_t advance(const struct layout *layout, int64_t position, int64_t times, int64_t *reach)
{
    int64_t offset = 0;
    for (int axis = 0; axis < layout->rank; axis++) {
        int64_t digit = position % layout->sizes[axis];
        position /= layout->sizes[axis];
        reach[axis] += digit * times;
        offset += digit * layout->strides[axis];
    }
    return offset;
}

bool ot_layout_compose(struct layout *result, const struct layout *first,
                       const struct layout *second)
{
    int64_t reach[LAYOUT_MAX_RANK] = {0};
    struct layout composed = {.offset = second->offset + advance(second, first->offset, 1, reach)};
    for (int axis = 0; axis < first->rank; axis++) {
        int64_t size = first->sizes[axis], stride = first->strides[axis], border = 1;
        /* An axis that runs over a border between the second layout's axes is split there. */
        for (int other = 0; stride && other < second->rank - 1; other++) {
            border *= second->sizes[other];
            int64_t steps = border / stride;
            if (border % stride || steps <= 1 || steps >= size || size % steps)
                continue;
            if (!add_slower_axis(&composed, steps, advance(second, stride, steps - 1, reach)))
                return false;
            size /= steps;
            stride = border;
        }
        if (!add_slower_axis(&composed, size, advance(second, stride, size - 1, reach)))
            return false;
    }
    for (int axis = 0; axis < second->rank; axis++)
        if (reach[axis] >= second->sizes[axis])
            return false;
    *result = composed;
    return true;
}

bool ot_layouts_equal(const struct layout *a, const struct layout *b)
{
    size_t bytes = (size_t)a->rank * sizeof *a->sizes;
    return a->rank == b->rank && a->offset == b->offset && memcmp(a->sizes, b->sizes, bytes) == 0 &&
           memcmp(a->strides, b->strides, bytes) == 0;
}

int64_t ot_layout_stride_at(const struct layout *layout, int64_t cut)
{
    for (int axis = 0; axis < layout->rank; axis++) {
        if (cut < layout->sizes[axis])
            return cut * layout->strides[axis];
        cut /= layout->sizes[axis];
    }
    return 0;
}

struct cuts ot_cuts_of_space(int64_t elements)
{
    return (struct cuts){.count = 2, .at = {1, elements}};
}

static bool add_cut(struct cuts *cuts, int64_t cut)
{
    int above = 1;
    while (cuts->at[above] < cut)
        above++;
    if (cuts->at[above] == cut)
        return true;
    if (cuts->at[above] % cut || cut % cuts->at[above - 1] || cuts->count > LAYOUT_MAX_RANK)
        return false;
    memmove(&cuts->at[above + 1], &cuts->at[above], (size_t)(cuts->count - above) * sizeof cut);
    cuts->at[above] = cut;
    cuts->count++;
    return true;
}

bool ot_cuts_add(struct cuts *cuts, const struct layout *layout)
{
    int64_t cut = 1;
    for (int axis = 0; axis < layout->rank - 1; axis++) {
        cut *= layout->sizes[axis];
        if (!add_cut(cuts, cut))
            return false;
    }
    return true;
}
