/* Packs lifetimes into buffers: the largest first, each into the tightest gap that is free for as
 * long as it lasts. If that wastes memory, those that did not fit go first in another attempt. The
 * work is quadratic, so a long graph is packed a window at a time. */
#include "passes/lifetime.h"

#include "core/arithmetic.h"

#include <stdlib.h>
#include <string.h>

enum { WINDOW = 128, MAX_IN_BIN = 2 * WINDOW, MAX_COMPARED = 4 * WINDOW, MAX_HOSTS = 64 };
enum { MAX_ATTEMPTS = 48, NEGLIGIBLE_BYTES = 1 << 17 };

struct bin {
    struct lifetime *lowest; /* of a list by offset */
    uint32_t count;          /* in that list */
    uint32_t name;
    int64_t bytes;
    const struct target *device;
    bool may_grow;
    ARRAY(struct moment) retired; /* each stream's last end among those that have left the list */
};

struct packer {
    struct lifetime *lifetimes;
    ARRAY(struct bin) bins;
    int64_t bytes, goal;
};

struct spot {
    uint32_t bin;
    int64_t offset, growth, slack;
};

struct placement {
    struct lifetime *lifetime;
    struct spot spot;
    bool is_excess; /* it took the total past the goal */
};

static void consider(struct spot *best, struct spot spot)
{
    if (spot.growth < best->growth || (spot.growth == best->growth && spot.slack < best->slack))
        *best = spot;
}

static bool comes_after_retired(const struct bin *bin, const struct lifetime *lifetime)
{
    for (uint32_t i = 0; i < bin->retired.count; i++)
        if (!lifetime_starts_after(lifetime, bin->retired.items[i]))
            return false;
    return true;
}

/* Some drivers forbid a queue to write a buffer while another uses it, even elsewhere. */
static bool may_lie_side_by_side(const struct lifetime *a, const struct lifetime *b)
{
    bool have_one_stream =
        a->end_count == 1 && b->end_count == 1 && a->start.stream == b->start.stream;
    return !b->is_result && (have_one_stream || (a->line == b->line && a->line != NO_INDEX));
}

/* Gives the better of `best` and the bin's best spot. */
static struct spot look_in(const struct bin *bin, uint32_t index, const struct lifetime *lifetime,
                           struct spot best)
{
    struct spot found = best;
    int64_t free_from = 0;
    for (const struct lifetime *other = bin->lowest; other; other = other->above) {
        if (lifetime_precedes(other, lifetime) || lifetime_precedes(lifetime, other))
            continue;
        if (!may_lie_side_by_side(lifetime, other))
            return best;
        int64_t slack = other->offset - free_from - lifetime->bytes;
        if (slack >= 0)
            consider(&found, (struct spot){index, free_from, 0, slack});
        free_from = max_i64(free_from, round_up(other->offset + other->bytes, PACKING_ALIGNMENT));
    }
    int64_t end = free_from + lifetime->bytes;
    if (end <= bin->bytes)
        consider(&found, (struct spot){index, free_from, 0, bin->bytes - end});
    else if (bin->may_grow && end <= bin->device->largest_buffer)
        consider(&found, (struct spot){index, free_from, end - bin->bytes, 0});
    return found;
}

/* A bin of its own is the last choice, for the gaps of a shared one may serve others. */
static struct spot find_spot(const struct packer *packer, const struct lifetime *lifetime)
{
    struct spot best = {packer->bins.count, .growth = lifetime->bytes + PACKING_ALIGNMENT};
    for (uint32_t i = packer->bins.count, compared = 0; i-- > 0 && compared < MAX_COMPARED;) {
        const struct bin *bin = &packer->bins.items[i];
        compared++;
        if (bin->count >= MAX_IN_BIN || bin->device != lifetime->device ||
            (!bin->may_grow && (bin->bytes < lifetime->bytes ||
                                !size_equal(packer->lifetimes[bin->name].size, lifetime->size))) ||
            !comes_after_retired(bin, lifetime))
            continue;
        compared += bin->count;
        best = look_in(bin, i, lifetime, best);
    }
    if (best.bin == packer->bins.count)
        best.growth = lifetime->bytes;
    return best;
}

/* There is room for one more bin. */
static void put(struct packer *packer, struct lifetime *lifetime, struct spot spot)
{
    struct bin *bin = &packer->bins.items[spot.bin];
    if (spot.bin == packer->bins.count)
        packer->bins.items[packer->bins.count++] =
            (struct bin){.name = (uint32_t)(lifetime - packer->lifetimes),
                         .device = lifetime->device,
                         .may_grow = !lifetime->is_result};
    struct lifetime **link = &bin->lowest;
    while (*link && (*link)->offset < spot.offset)
        link = &(*link)->above;
    lifetime->above = *link;
    lifetime->buffer = bin->name;
    lifetime->offset = spot.offset;
    *link = lifetime;
    bin->count++;
    bin->bytes += spot.growth;
    packer->bytes += spot.growth;
}

/* For the latest one that is still there. */
static void take_out(struct packer *packer, const struct placement *placement)
{
    struct bin *bin = &packer->bins.items[placement->spot.bin];
    struct lifetime **link = &bin->lowest;
    while (*link != placement->lifetime)
        link = &(*link)->above;
    *link = placement->lifetime->above;
    bin->count--;
    bin->bytes -= placement->spot.growth;
    packer->bytes -= placement->spot.growth;
    packer->bins.count -= bin->bytes == 0;
}

static void attempt(struct packer *packer, struct placement *order, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        order[i].spot = find_spot(packer, order[i].lifetime);
        put(packer, order[i].lifetime, order[i].spot);
        order[i].is_excess = order[i].spot.growth && packer->bytes > packer->goal;
    }
}

static void promote_excess(struct placement *order, uint32_t count, uint32_t attempts)
{
    for (uint32_t i = 1; i < count; i++) {
        struct placement moved = order[i];
        /* Each attempt moves them by another share of the way, so that no two orders recur in turn.
         */
        uint32_t to = moved.is_excess ? i * (attempts % 3) / 3 : i;
        memmove(&order[to + 1], &order[to], (i - to) * sizeof *order);
        order[to] = moved;
    }
}

static int by_size(const void *first, const void *second)
{
    const struct lifetime *a = ((const struct placement *)first)->lifetime;
    const struct lifetime *b = ((const struct placement *)second)->lifetime;
    return a->bytes != b->bytes ? (a->bytes < b->bytes) - (a->bytes > b->bytes) : (a > b) - (a < b);
}

static void pack_window(struct packer *packer, struct placement *order, uint32_t count)
{
    struct placement best[WINDOW];
    int64_t least = INT64_MAX;
    packer->goal = max_i64(packer->goal, packer->bytes);
    qsort(order, count, sizeof *order, by_size);
    for (uint32_t attempts = 0; attempts < MAX_ATTEMPTS; attempts++) {
        attempt(packer, order, count);
        if (packer->bytes <= packer->goal)
            return;
        if (packer->bytes < least) {
            least = packer->bytes;
            memcpy(best, order, count * sizeof *order);
        }
        for (uint32_t i = count; i-- > 0;)
            take_out(packer, &order[i]);
        promote_excess(order, count, attempts);
    }
    for (uint32_t i = 0; i < count; i++)
        put(packer, best[i].lifetime, best[i].spot);
}

static bool note_end(struct bin *bin, struct moment end)
{
    for (uint32_t i = 0; i < bin->retired.count; i++) {
        struct moment *known = &bin->retired.items[i];
        if (known->stream == end.stream) {
            known->tick = known->tick > end.tick ? known->tick : end.tick;
            return true;
        }
    }
    return ARRAY_PUSH(bin->retired, end);
}

/* Of what has ended before a launch, only the ends need be remembered. */
static bool retire(struct bin *bin, uint32_t launch)
{
    for (struct lifetime **link = &bin->lowest; *link;) {
        const struct lifetime *lifetime = *link;
        if (lifetime->last_launch >= launch || lifetime->never_ends) {
            link = &(*link)->above;
            continue;
        }
        for (int i = 0; i < lifetime->end_count; i++)
            if (!note_end(bin, lifetime->ends[i]))
                return false;
        *link = lifetime->above;
        bin->count--;
    }
    return true;
}

/* The most bytes that are live at one launch, or -1. No packing takes less. */
static int64_t most_live(const struct lifetime *lifetimes, uint32_t count)
{
    uint32_t launches = lifetimes[count - 1].first_launch + 1;
    int64_t *freed = ot_alloc_zeroed(launches, sizeof *freed), live = 0, most = freed ? 0 : -1;
    for (uint32_t i = 0, launch = 0; freed && i < count; i++) {
        while (launch < lifetimes[i].first_launch)
            live -= freed[launch++];
        live += lifetimes[i].bytes;
        most = max_i64(most, live);
        if (!lifetimes[i].is_result && lifetimes[i].last_launch < launches)
            freed[lifetimes[i].last_launch] += lifetimes[i].bytes;
    }
    ot_free(freed);
    return most;
}

/* Every result has a buffer of its own, and the largest of them take in temporaries. */
static bool place_results(struct packer *packer, uint32_t count)
{
    ARRAY(struct placement) results = {0};
    bool ok = true;
    for (uint32_t i = 0; ok && i < count; i++) {
        packer->lifetimes[i].buffer = i;
        packer->lifetimes[i].offset = 0;
        ok = !packer->lifetimes[i].is_result ||
             ARRAY_PUSH(results, (struct placement){.lifetime = &packer->lifetimes[i]});
    }
    ok = ok && ARRAY_RESERVE(packer->bins, MAX_HOSTS);
    if (results.count > MAX_HOSTS)
        qsort(results.items, results.count, sizeof *results.items, by_size);
    for (uint32_t i = 0; ok && i < results.count; i++) {
        struct lifetime *result = results.items[i].lifetime;
        if (i < MAX_HOSTS)
            put(packer, result, (struct spot){i, .growth = result->bytes});
        else
            packer->bytes += result->bytes;
    }
    ARRAY_RELEASE(results);
    return ok;
}

static int by_position(const void *first, const void *second)
{
    const struct lifetime *a = ((const struct placement *)first)->lifetime;
    const struct lifetime *b = ((const struct placement *)second)->lifetime;
    if (a->buffer != b->buffer)
        return a->buffer < b->buffer ? -1 : 1;
    return a->offset != b->offset ? (a->offset > b->offset) - (a->offset < b->offset)
                                  : (a > b) - (a < b);
}

/* At other sizes a buffer keeps its order: each lifetime lies on top of those below it that may be
 * live at the same time. */
static bool stack_at_any_size(struct lifetime *lifetimes, uint32_t count)
{
    struct placement *order = ot_alloc_zeroed(count, sizeof *order);
    struct size *ends = order ? ot_alloc(count * sizeof *ends) : NULL;
    for (uint32_t i = 0; ends && i < count; i++)
        order[i].lifetime = &lifetimes[i];
    if (ends)
        qsort(order, count, sizeof *order, by_position);
    for (uint32_t i = 0; ends && i < count; i++) {
        struct lifetime *upper = order[i].lifetime;
        upper->place = size_of(0);
        for (uint32_t k = i;
             upper->offset && k-- > 0 && order[k].lifetime->buffer == upper->buffer;)
            if (!lifetime_precedes(order[k].lifetime, upper) &&
                !lifetime_precedes(upper, order[k].lifetime))
                upper->place = size_max(upper->place, ends[k]);
        struct size bytes = size_is(upper->size, 0) ? size_of(upper->bytes) : upper->size;
        ends[i] = size_add(upper->place, size_ceil_div(bytes, size_of(PACKING_ALIGNMENT)));
    }
    ot_free(order);
    ot_free(ends);
    return ends;
}

bool ot_pack_lifetimes(struct lifetime *lifetimes, uint32_t count)
{
    if (count == 0)
        return true;
    int64_t least = most_live(lifetimes, count);
    struct packer packer = {lifetimes, .goal = least + max_i64(least / 32, NEGLIGIBLE_BYTES)};
    bool ok = least >= 0 && place_results(&packer, count);
    for (uint32_t next = 0; ok && next < count;) {
        for (uint32_t i = 0; ok && next && i < packer.bins.count; i++)
            ok = retire(&packer.bins.items[i], lifetimes[next].first_launch);
        struct placement order[WINDOW];
        uint32_t taken = 0;
        for (; next < count && taken < WINDOW; next++)
            if (!lifetimes[next].is_result)
                order[taken++].lifetime = &lifetimes[next];
        ok = ok && ARRAY_RESERVE(packer.bins, taken);
        if (ok)
            pack_window(&packer, order, taken);
    }
    for (uint32_t i = 0; i < packer.bins.count; i++)
        ARRAY_RELEASE(packer.bins.items[i].retired);
    ARRAY_RELEASE(packer.bins);
    bool varies = false;
    for (uint32_t i = 0; i < count; i++) {
        lifetimes[i].place = size_of(lifetimes[i].offset / PACKING_ALIGNMENT);
        varies |= !size_is(lifetimes[i].size, 0);
    }
    return ok && (!varies || stack_at_any_size(lifetimes, count));
}
