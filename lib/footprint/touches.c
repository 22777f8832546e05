#include "footprint/touches.h"

#include "order/region.h"

#include <stdlib.h>
#include <string.h>

/* Up to this many touches, each pair is tried. */
enum { FEW_TOUCHES = 128 };
enum { MAX_UNROLLED_COUNT = 32 };

/* The region has room for the axes. */
static struct region repeated(const struct region *region, const struct region_axis *axes, int rank)
{
    int64_t counts[REGION_MAX_RANK + 1] = {region->run}, strides[REGION_MAX_RANK + 1] = {1};
    for (int d = 0; d < region->rank + rank; d++) {
        struct region_axis axis = d < rank ? axes[d] : region->axes[d - rank];
        counts[d + 1] = axis.count;
        strides[d + 1] = axis.stride;
    }
    struct region result;
    ot_region_of_view(&result, 1, region->offset, region->rank + rank, counts + 1, strides + 1);
    if (result.run) {
        result.run += region->run - 1;
        ot_region_merge_axes(&result);
    }
    return result;
}

static struct region without_axis(const struct region *region, int axis)
{
    struct region rest = *region;
    rest.rank--;
    memmove(&rest.axes[axis], &rest.axes[axis + 1], (size_t)(rest.rank - axis) * sizeof *rest.axes);
    ot_region_merge_axes(&rest);
    return rest;
}

/* Axes that interleave make reports inexact, so a short one of them is unrolled. */
bool ot_touches_add(struct launch_footprint *footprint, struct touch touch,
                    const struct region_axis *axes, int rank)
{
    struct region region = touch.region = repeated(&touch.region, axes, rank);
    int shortest = 0;
    for (int d = 1; d < region.rank; d++)
        shortest = region.axes[d].count < region.axes[shortest].count ? d : shortest;
    if (!region.run)
        return true;
    if (ot_region_is_nested(&region) || region.axes[shortest].count > MAX_UNROLLED_COUNT ||
        region.rank > 3)
        return ARRAY_PUSH(footprint->touches, touch);
    touch.region = without_axis(&region, shortest);
    for (int64_t i = 0; i < region.axes[shortest].count; i++) {
        if (!ARRAY_PUSH(footprint->touches, touch))
            return false;
        touch.region.offset += region.axes[shortest].stride;
    }
    return true;
}

static int64_t kind_of(const struct touch *touch)
{
    return (int64_t)touch->argument << 3 | touch->writes << 2 | touch->is_atomic << 1 |
           !touch->is_certain;
}

static int compare_numbers(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int compare_axes(const struct touch *a, const struct touch *b)
{
    int order = compare_numbers(kind_of(a), kind_of(b));
    order = order ? order : a->region.rank - b->region.rank;
    return order ? order
                 : memcmp(a->region.axes, b->region.axes,
                          (size_t)a->region.rank * sizeof *a->region.axes);
}

static int compare_shapes(const struct touch *a, const struct touch *b)
{
    int order = compare_axes(a, b);
    return order ? order : compare_numbers(a->region.run, b->region.run);
}

static int by_axes(const void *left, const void *right)
{
    const struct touch *a = left, *b = right;
    int order = compare_axes(a, b);
    return order ? order : compare_numbers(a->region.offset, b->region.offset);
}

static int by_shape(const void *left, const void *right)
{
    const struct touch *a = left, *b = right;
    int order = compare_shapes(a, b);
    return order ? order : compare_numbers(a->region.offset, b->region.offset);
}

/* Regions with the same axes, whose runs meet. */
static void join_runs(struct launch_footprint *footprint)
{
    struct touch *touches = footprint->touches.items;
    qsort(touches, footprint->touches.count, sizeof *touches, by_axes);
    uint32_t kept = 0;
    for (uint32_t i = 1; i < footprint->touches.count; i++) {
        struct region *last = &touches[kept].region, *next = &touches[i].region;
        if (compare_axes(&touches[kept], &touches[i]) || next->offset > last->offset + last->run) {
            ot_region_merge_axes(last);
            touches[++kept] = touches[i];
        } else if (next->offset + next->run > last->offset + last->run) {
            last->run = next->offset + next->run - last->offset;
        }
    }
    ot_region_merge_axes(&touches[kept].region);
    footprint->touches.count = kept + 1;
}

/* How many of the touches have one shape and even steps between them. */
static struct region_axis progression(const struct touch *touches, uint32_t count)
{
    struct region_axis axis = {1,
                               count > 1 ? touches[1].region.offset - touches->region.offset : 0};
    while (axis.count < count && !compare_shapes(touches, &touches[axis.count]) &&
           touches[axis.count].region.offset == touches->region.offset + axis.count * axis.stride)
        axis.count++;
    return axis;
}

static void fold_progressions(struct launch_footprint *footprint)
{
    struct touch *touches = footprint->touches.items;
    qsort(touches, footprint->touches.count, sizeof *touches, by_shape);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < footprint->touches.count;) {
        struct touch touch = touches[i];
        struct region_axis axis = progression(&touches[i], footprint->touches.count - i);
        i++;
        if (axis.count > 1 && touch.region.rank < REGION_MAX_RANK) {
            struct region folded = repeated(&touch.region, &axis, 1);
            /* Any two regions of one shape are a progression, so two must gain more. */
            if (ot_region_is_nested(&folded) &&
                (axis.count > 2 || folded.rank <= touch.region.rank)) {
                touch.region = folded;
                i += (uint32_t)axis.count - 1;
            }
        }
        touches[kept++] = touch;
    }
    footprint->touches.count = kept;
}

static bool have_one_shape(const struct region *a, const struct region *b)
{
    return a->rank == b->rank && a->run == b->run &&
           memcmp(a->axes, b->axes, (size_t)a->rank * sizeof *a->axes) == 0;
}

/* Lengthens an axis of the region, if the other is more steps along it. */
static bool extend(struct region *region, const struct region *other)
{
    for (int d = 0; d < region->rank; d++) {
        struct region_axis axis = region->axes[d];
        bool has_axis = other->rank == region->rank && other->axes[d].stride == axis.stride;
        int64_t distance = other->offset - region->offset;
        int64_t first = distance / axis.stride, end = first + (has_axis ? other->axes[d].count : 1);
        if (distance % axis.stride || first > axis.count || end < 0)
            continue;
        struct region step = without_axis(region, d);
        struct region other_step = has_axis ? without_axis(other, d) : *other;
        if (!have_one_shape(&step, &other_step))
            continue;
        first = first < 0 ? first : 0;
        axis.count = (end > axis.count ? end : axis.count) - first;
        step.offset += first * axis.stride;
        *region = repeated(&step, &axis, 1);
        return true;
    }
    return false;
}

/* What is certain also takes in what is possible. */
static bool takes_in(struct touch *touch, const struct touch *other)
{
    if (kind_of(touch) != kind_of(other) && (kind_of(touch) | 1) != kind_of(other))
        return false;
    return ot_region_covers(&touch->region, &other->region) ||
           (kind_of(touch) == kind_of(other) && extend(&touch->region, &other->region));
}

static void join_pairs(struct launch_footprint *footprint)
{
    struct touch *touches = footprint->touches.items;
    uint32_t count = footprint->touches.count, kept = 0;
    for (uint32_t i = 0; i < count; i++)
        for (uint32_t j = 0; j < count && touches[i].region.run; j++)
            if (i != j && touches[j].region.run && takes_in(&touches[i], &touches[j]))
                touches[j].region.run = 0;
    for (uint32_t i = 0; i < count; i++)
        if (touches[i].region.run)
            touches[kept++] = touches[i];
    footprint->touches.count = kept;
}

static void merge_shapes(struct launch_footprint *footprint)
{
    for (uint32_t before = UINT32_MAX;
         footprint->touches.count > 1 && footprint->touches.count < before - before / 16;) {
        before = footprint->touches.count;
        join_runs(footprint);
        fold_progressions(footprint);
        if (footprint->touches.count <= FEW_TOUCHES)
            join_pairs(footprint);
    }
}

void ot_touches_merge(struct launch_footprint *footprint)
{
    merge_shapes(footprint);
    struct touch *touches = footprint->touches.items;
    uint32_t count = footprint->touches.count, kept = 0;
    if (count < 2)
        return;
    qsort(touches, count, sizeof *touches, by_axes);
    for (uint32_t first = 0, end = 0; first < count; first = end) {
        while (end < count && kind_of(&touches[end]) == kind_of(&touches[first]))
            end++;
        struct launch_footprint joined = {0};
        bool is_joined =
            end - first > 1 && ot_touches_join_in_bands(&touches[first], end - first, &joined);
        if (is_joined)
            merge_shapes(&joined);
        is_joined = is_joined && joined.touches.count <= end - first;
        uint32_t added = is_joined ? joined.touches.count : end - first;
        memmove(&touches[kept], is_joined ? joined.touches.items : &touches[first],
                added * sizeof *touches);
        kept += added;
        ARRAY_RELEASE(joined.touches);
    }
    footprint->touches.count = kept;
    if (kept <= FEW_TOUCHES)
        join_pairs(footprint);
}

static int64_t steps_to_pass(int64_t distance, struct region_axis axis)
{
    int64_t steps = distance <= 0 ? 0 : (distance + axis.stride - 1) / axis.stride;
    return steps < axis.count ? steps : axis.count;
}

static struct region span_between(const struct region *region, int64_t low, int64_t high)
{
    int64_t end = region_last(region) < high ? region_last(region) + 1 : high;
    low = region->offset > low ? region->offset : low;
    return (struct region){.offset = low, .run = end > low ? end - low : 0};
}

/* The steps of the outer axis that lie inside stay one region. Those that cross are clipped. */
static bool add_clipped(struct launch_footprint *footprint, struct touch touch, int64_t low,
                        int64_t high)
{
    struct region region = touch.region;
    if (region.offset >= low && region_last(&region) < high)
        return ARRAY_PUSH(footprint->touches, touch);
    if (!region.rank || !ot_region_is_nested(&region)) {
        touch.is_certain &= !region.rank;
        touch.region = span_between(&region, low, high);
        return ot_touches_add(footprint, touch, NULL, 0);
    }
    struct region_axis axis = region.axes[0];
    touch.region = without_axis(&region, 0);
    int64_t first = steps_to_pass(low - region.offset, axis);
    int64_t end = steps_to_pass(high - region_last(&touch.region), axis);
    int64_t edges[] = {first - 1, end >= first ? end : -1};
    for (size_t i = 0; i < COUNT_OF(edges); i++) {
        touch.region.offset = region.offset + edges[i] * axis.stride;
        if (edges[i] >= 0 && edges[i] < axis.count && !add_clipped(footprint, touch, low, high))
            return false;
    }
    touch.region.offset = region.offset + first * axis.stride;
    axis.count = end - first;
    return axis.count <= 0 || ot_touches_add(footprint, touch, &axis, 1);
}

bool ot_touches_clip(struct launch_footprint *footprint, uint32_t argument, int64_t low,
                     int64_t high)
{
    bool is_whole = true;
    for (uint32_t i = footprint->touches.count; i--;) {
        struct touch touch = footprint->touches.items[i];
        if (touch.argument != argument ||
            (touch.region.offset >= low && region_last(&touch.region) < high))
            continue;
        footprint->touches.items[i] = footprint->touches.items[--footprint->touches.count];
        is_whole &= add_clipped(footprint, touch, low, high);
    }
    return is_whole;
}

void ot_touches_limit(struct launch_footprint *footprint, uint32_t limit)
{
    if (footprint->touches.count <= limit)
        return;
    struct touch *touches = footprint->touches.items;
    qsort(touches, footprint->touches.count, sizeof *touches, by_axes);
    uint32_t kinds = 1, kept = 0, of_kind = 0;
    for (uint32_t i = 1; i < footprint->touches.count; i++)
        kinds += kind_of(&touches[i]) != kind_of(&touches[i - 1]);
    int64_t kind = -1;
    for (uint32_t i = 0; i < footprint->touches.count; i++) {
        struct touch touch = touches[i];
        of_kind = kind_of(&touch) == kind ? of_kind + 1 : 0;
        kind = kind_of(&touch);
        if (of_kind <= limit / kinds) {
            touches[kept++] = touch;
            continue;
        }
        struct touch *rest = &touches[kept - 1];
        int64_t low = touch.region.offset, last = region_last(&touch.region);
        low = rest->region.offset < low ? rest->region.offset : low;
        last = region_last(&rest->region) > last ? region_last(&rest->region) : last;
        rest->region = (struct region){.offset = low, .run = last - low + 1};
        rest->is_certain = false;
    }
    footprint->touches.count = kept;
}

bool ot_footprint_is_settled(const struct launch_footprint *footprint)
{
    for (uint32_t i = 0; i < footprint->touches.count; i++)
        if (!footprint->touches.items[i].is_certain)
            return false;
    return true;
}
