/* The bytes that two regions share.
 *
 * The region with the larger outer stride is cut into slabs, one for each step of that axis, and
 * each slab meets the other region in turn. Few slabs need a look: what they meet repeats with a
 * period that the two strides give, and Euclid's algorithm jumps over those that fall in gaps. */
#include "order/region.h"

#include "core/arithmetic.h"

#include <string.h>

enum {
    FEW_SLABS = 4,     /* cheaper to try than to reason about */
    COVER_STEPS = 256, /* a cover only saves memory, so it is not worth a long search */
};

/* A nested region, or a slab of one. */
struct pattern {
    int64_t first, last;
    const struct region_axis *axes;
    int rank;
};

struct search {
    bool any_byte_will_do;
    int64_t steps_left; /* once they run out, shared bytes are missed */
};

static const struct shared_bytes NOTHING = {INT64_MAX, -1, 0};

static struct pattern pattern_of(const struct region *region)
{
    return (struct pattern){region->offset, region_last(region), region->axes, region->rank};
}

static int64_t outer_stride(const struct pattern *pattern)
{
    return pattern->rank ? pattern->axes[0].stride : 0;
}

static int64_t slab_span(const struct pattern *pattern)
{
    const struct region_axis *outer = pattern->axes;
    return pattern->last - pattern->first + 1 - (outer->count - 1) * outer->stride;
}

static struct pattern slab_at(const struct pattern *pattern, int64_t index)
{
    int64_t first = pattern->first + index * pattern->axes[0].stride;
    return (struct pattern){first, first + slab_span(pattern) - 1, pattern->axes + 1,
                            pattern->rank - 1};
}

static int64_t gcd(int64_t a, int64_t b)
{
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Whether two spans stay apart however many multiples of `modulus` one of them moves by. */
static bool apart_modulo(int64_t modulus, int64_t distance, int64_t span_a, int64_t span_b)
{
    int64_t phase = distance % modulus;
    if (phase < 0)
        phase += modulus;
    return phase >= span_a && phase + span_b <= modulus;
}

/* Tries, as the modulus, the gcd of ever more of the largest strides. */
static bool residues_apart(struct pattern a, struct pattern b)
{
    int64_t modulus = 0;
    while (a.rank || b.rank) {
        struct pattern *coarser = outer_stride(&a) > outer_stride(&b) ? &a : &b;
        modulus = gcd(outer_stride(coarser), modulus);
        *coarser = slab_at(coarser, 0);
        if (modulus > 1 &&
            apart_modulo(modulus, b.first - a.first, a.last - a.first + 1, b.last - b.first + 1))
            return true;
    }
    return false;
}

/* The least k <= limit with low <= k * step % modulus <= high, or -1; 0 < low <= high < modulus.
 * No product passes limit * step. */
static int64_t first_multiple_in(int64_t step, int64_t modulus, int64_t low, int64_t high,
                                 int64_t limit)
{
    if (step == 0 || limit * step < low)
        return -1;
    int64_t k = ceil_div(low, step);
    if (k * step <= high)
        return k;
    int64_t laps = first_multiple_in(modulus % step, step, step - high % step, step - low % step,
                                     (limit * step - low) / modulus);
    return laps < 0 ? -1 : ceil_div(low + laps * modulus, step);
}

/* The first of a's slabs from `index` on whose span touches that of a slab of b, or `end` if none
 * before it does. These slabs lie within b's span. */
static int64_t next_near_slab(const struct pattern *a, const struct pattern *b, int64_t index,
                              int64_t end)
{
    if (end - index <= FEW_SLABS || b->rank == 0)
        return index;
    int64_t modulus = outer_stride(b);
    int64_t width = slab_span(a) + slab_span(b) - 1;
    int64_t phase = (slab_at(a, index).last - b->first) % modulus;
    if (phase < width)
        return index;
    int64_t skipped = first_multiple_in(outer_stride(a) % modulus, modulus, modulus - phase,
                                        modulus - phase + width - 1, end - index - 1);
    return skipped < 0 ? end : index + skipped;
}

static void include(struct shared_bytes *total, struct shared_bytes part)
{
    total->first = min_i64(total->first, part.first);
    total->last = max_i64(total->last, part.last);
    total->count += part.count;
}

static bool finished(const struct search *search, const struct shared_bytes *found)
{
    return search->steps_left <= 0 || (search->any_byte_will_do && found->count > 0);
}

static struct shared_bytes meet(const struct pattern *a, const struct pattern *b,
                                struct search *search);

static struct shared_bytes meet_slab(const struct pattern *a, int64_t index,
                                     const struct pattern *b, struct search *search)
{
    struct pattern slab = slab_at(a, index);
    return meet(&slab, b, search);
}

/* Slabs `low` to `high` of a lie within b's span, where b repeats with its outer stride. */
static struct shared_bytes meet_inner_slabs(const struct pattern *a, int64_t low, int64_t high,
                                            const struct pattern *b, struct search *search)
{
    int64_t stride = outer_stride(a);
    int64_t period = b->rank ? outer_stride(b) / gcd(stride, outer_stride(b)) : 1;
    int64_t end = min_i64(high + 1, low + period);
    struct shared_bytes found = NOTHING;
    if (end - low > FEW_SLABS && residues_apart(*a, *b))
        return found;
    for (int64_t index = next_near_slab(a, b, low, end); index < end && !finished(search, &found);
         index = next_near_slab(a, b, index + 1, end)) {
        struct shared_bytes part = meet_slab(a, index, b, search);
        if (part.count == 0)
            continue;
        int64_t repeats = (high - index) / period;
        part.last += repeats * period * stride;
        part.count *= repeats + 1;
        include(&found, part);
    }
    return found;
}

static struct shared_bytes meet_slabs(const struct pattern *a, const struct pattern *b,
                                      struct search *search)
{
    int64_t stride = outer_stride(a);
    if (stride == outer_stride(b) &&
        apart_modulo(stride, b->first - a->first, slab_span(a), slab_span(b)))
        return NOTHING;
    int64_t low = ceil_div(max_i64(0, b->first - slab_at(a, 0).last), stride);
    int64_t high = min_i64(a->axes[0].count - 1, (b->last - a->first) / stride);
    struct shared_bytes found = NOTHING;
    if (low <= high && slab_at(a, low).first < b->first)
        include(&found, meet_slab(a, low++, b, search));
    if (low <= high && !finished(search, &found) && slab_at(a, high).last > b->last)
        include(&found, meet_slab(a, high--, b, search));
    if (low <= high && !finished(search, &found))
        include(&found, meet_inner_slabs(a, low, high, b, search));
    return found;
}

static struct shared_bytes meet(const struct pattern *a, const struct pattern *b,
                                struct search *search)
{
    search->steps_left--;
    int64_t first = max_i64(a->first, b->first);
    int64_t last = min_i64(a->last, b->last);
    if (first > last)
        return NOTHING;
    const struct pattern *coarser = outer_stride(a) < outer_stride(b) ? b : a;
    if (outer_stride(coarser) > 0)
        return meet_slabs(coarser, coarser == a ? b : a, search);
    return (struct shared_bytes){first, last, last - first + 1};
}

/* Takes the shortest axis out of the region, and gives it. */
static struct region_axis take_shortest_axis(struct region *region)
{
    int shortest = 0;
    for (int d = 1; d < region->rank; d++)
        if (region->axes[d].count < region->axes[shortest].count)
            shortest = d;
    struct region_axis axis = region->axes[shortest];
    region->rank--;
    memmove(&region->axes[shortest], &region->axes[shortest + 1],
            (size_t)(region->rank - shortest) * sizeof axis);
    ot_region_merge_axes(region);
    return axis;
}

static struct shared_bytes meet_regions(const struct region *a, const struct region *b,
                                        struct search *search);

/* A region that is not nested is a union of nested ones, which may overlap each other. */
static struct shared_bytes meet_pieces(const struct region *tangled, const struct region *other,
                                       struct search *search)
{
    struct region piece = *tangled;
    struct region_axis axis = take_shortest_axis(&piece);
    struct shared_bytes found = NOTHING;
    for (int64_t index = 0; index < axis.count && !finished(search, &found); index++) {
        piece.offset = tangled->offset + index * axis.stride;
        include(&found, meet_regions(&piece, other, search));
        if (found.count > 0)
            found.count = min_i64(found.count, found.last - found.first + 1);
    }
    return found;
}

static struct shared_bytes meet_regions(const struct region *a, const struct region *b,
                                        struct search *search)
{
    struct pattern whole_a = pattern_of(a);
    struct pattern whole_b = pattern_of(b);
    if (a->run == 0 || b->run == 0 || whole_a.last < whole_b.first || whole_b.last < whole_a.first)
        return NOTHING;
    if (a->rank > 1 && !ot_region_is_nested(a))
        return meet_pieces(a, b, search);
    if (b->rank > 1 && !ot_region_is_nested(b))
        return meet_pieces(b, a, search);
    return meet(&whole_a, &whole_b, search);
}

bool ot_regions_overlap(const struct region *a, const struct region *b)
{
    if (a->run == 0 || b->run == 0)
        return false;
    if (a->offset < b->offset + b->run && b->offset < a->offset + a->run)
        return true;
    struct search search = {.any_byte_will_do = true, .steps_left = INT64_MAX};
    return meet_regions(a, b, &search).count > 0;
}

struct shared_bytes ot_regions_shared(const struct region *a, const struct region *b)
{
    struct search search = {.steps_left = INT64_MAX};
    return meet_regions(a, b, &search);
}

static int64_t nested_size(const struct region *region)
{
    int64_t bytes = region->run;
    for (int d = 0; d < region->rank; d++)
        bytes *= region->axes[d].count;
    return bytes;
}

bool ot_region_covers(const struct region *outer, const struct region *inner)
{
    if (inner->run == 0)
        return true;
    if (outer->run == 0 || inner->offset < outer->offset || region_last(inner) > region_last(outer))
        return false;
    if (outer->rank == 0)
        return true;
    if (outer->rank == inner->rank && inner->offset + inner->run <= outer->offset + outer->run &&
        memcmp(outer->axes, inner->axes, (size_t)outer->rank * sizeof *outer->axes) == 0)
        return true;
    if (!ot_region_is_nested(outer) || !ot_region_is_nested(inner))
        return false;
    int64_t bytes = nested_size(inner);
    struct search search = {.steps_left = COVER_STEPS};
    return bytes <= nested_size(outer) && meet_regions(outer, inner, &search).count == bytes;
}
