/* Chooses how a CPU's loops meet memory: which stores pass the cache, and what is fetched ahead. */
#include "schedule/chooser.h"

enum {
    /* A smaller output is likely to be read again while a cache still holds it. */
    PAST_CACHE_BYTES = 8 << 20,
    SHORTEST_ALIGNED_ROW = 512, /* that is worth a short first step */
    LONGEST_BUFFERED_STENCIL = 1024,
    MAX_BUFFERS = 12,
    FEWEST_PREFETCHED = 1 << 18,
    PREFETCHED_BYTES = 6144,
    NARROWEST_GAP = 64, /* between rows, that the hardware does not fetch across */
};

static bool is_large(const struct chooser *chooser, uint32_t access)
{
    const struct nest *nest = chooser->nest;
    return size_hint(nest->elements) * dtype_bytes(nest->accesses[access].dtype) >=
               PAST_CACHE_BYTES ||
           has_shape(chooser, LOOP_LARGE);
}

static bool stores_much(const struct chooser *chooser)
{
    const struct nest *nest = chooser->nest;
    int64_t bytes = 0;
    for (uint32_t i = 0; i < nest->body->accesses.count; i++)
        if (nest->accesses[i].is_stored && nest_is_per_element(nest, i))
            bytes += dtype_bytes(nest->accesses[i].dtype);
    return (double)size_hint(nest->elements) * (double)bytes >= PAST_CACHE_BYTES ||
           has_shape(chooser, LOOP_LARGE);
}

/* Whether it has computed indices, which can only follow the position if it loads no integers. */
static bool is_stencil(const struct nest *nest)
{
    bool has_indices = false;
    for (uint32_t i = 0; i < nest->body->accesses.count; i++) {
        const struct nest_access *access = &nest->accesses[i];
        if (access->is_loaded && !dtype_is_float(access->dtype) && access->dtype != OPTRACE_BOOL)
            return false;
        has_indices |= access->indexed_rank > 0;
    }
    return has_indices;
}

/* Whether each run of the access along the lanes is sure to start at a whole vector. */
static bool is_aligned(const struct chooser *chooser, uint32_t index)
{
    const struct nest *nest = chooser->nest;
    const struct nest_access *access = &nest->accesses[index];
    bool holds = nest->graph->storages.items[nest->body->accesses.items[index].storage].anchored &&
                 size_is(access->offset, 0);
    for (int axis = 0; axis < nest->rank; axis++)
        holds &= axis == chooser->schedule->vector_axis ||
                 size_is_multiple(access->strides[axis], chooser->schedule->lanes);
    return holds;
}

/* Only whole lines can pass the cache. Rows that follow one another make them, in a buffer.
 * That also takes the borders of a stencil, which are written apart from its interior. */
static bool wants_buffer(const struct chooser *chooser, uint32_t index)
{
    const struct nest *nest = chooser->nest;
    const struct schedule *schedule = chooser->schedule;
    const struct scheduled_loop *row = &schedule->loops[nest->rank - 1];
    int64_t longest = nest->reduced      ? MAX_BUFFERED_ROW
                      : is_stencil(nest) ? LONGEST_BUFFERED_STENCIL
                                         : SHORTEST_ALIGNED_ROW - 1;
    if (schedule->product.form || row->axis || schedule->vector_axis || !size_is(row->tile, 0) ||
        nest->reduced > 1 || size_high(nest->sizes[0]) > longest ||
        (schedule->lanes == 16 && is_aligned(chooser, index) && !is_stencil(nest)))
        return false;
    struct size dense = size_of(1);
    for (int axis = 0; axis < nest->rank; dense = size_mul(dense, nest->sizes[axis++]))
        if (!size_equal(nest->accesses[index].strides[axis], dense))
            return false;
    return true;
}

/* Going past the cache saves reading the old line. */
void ot_choose_cpu_stores(struct chooser *chooser)
{
    const struct nest *nest = chooser->nest;
    struct schedule *schedule = chooser->schedule;
    int axis = schedule->vector_axis, buffers = 0;
    for (uint32_t i = 0; i < nest->body->accesses.count; i++) {
        const struct nest_access *access = &nest->accesses[i];
        struct access_schedule *chosen = &schedule->accesses[i];
        if (!access->is_stored || access->is_loaded || !nest_is_per_element(nest, i) ||
            !stores_much(chooser))
            continue;
        if (!chosen->store && wants_buffer(chooser, i) && buffers++ < MAX_BUFFERS)
            chosen->store = STAGE_LINES;
        chosen->passes_cache =
            chosen->store == STAGE_LINES || ((chosen->store || nest_is_contiguous(nest, i, axis)) &&
                                             schedule->lanes * dtype_bytes(access->dtype) >= 32);
    }
    uint32_t first = nest->body->stores.items[0].access;
    schedule->aligns_stores =
        !nest->reduced && schedule->accesses[first].passes_cache &&
        !schedule->accesses[first].store && innermost_axis(nest, schedule) == axis &&
        !is_aligned(chooser, first) && !nest_size_is_literal(nest, axis) &&
        (extent_of(chooser, axis) >= SHORTEST_ALIGNED_ROW || has_shape(chooser, LOOP_LARGE));
    schedule->has_whole_vectors &= !schedule->aligns_stores;
}

static bool is_streamed(const struct chooser *chooser, uint32_t access)
{
    return chooser->nest->accesses[access].is_loaded &&
           !chooser->nest->accesses[access].indexed_rank &&
           !chooser->schedule->accesses[access].load &&
           nest_is_contiguous(chooser->nest, access, chooser->schedule->vector_axis);
}

/* Whether it is the foremost of a stencil's views, which alone has to wait for memory. */
static bool leads_others(const struct chooser *chooser, uint32_t access)
{
    const struct nest *nest = chooser->nest;
    const struct body_access *all = nest->body->accesses.items;
    bool leads = false;
    for (uint32_t i = 0; i < nest->body->accesses.count; i++) {
        if (all[i].storage != all[access].storage || !is_streamed(chooser, i))
            continue;
        int64_t gap =
            size_hint(nest->accesses[access].offset) - size_hint(nest->accesses[i].offset);
        if (gap < 0)
            return false;
        leads |= gap > NARROWEST_GAP;
    }
    return leads;
}

/* While a buffer is drained nothing is read, unless it was asked for beforehand. */
static bool drains_a_buffer(const struct chooser *chooser)
{
    for (uint32_t i = 0; i < chooser->nest->body->accesses.count; i++)
        if (chooser->schedule->accesses[i].store == STAGE_LINES)
            return true;
    return false;
}

/* The axis that steps on after the vector loop, or -1 if the next one goes on where it ends. */
static int next_axis(const struct chooser *chooser)
{
    const struct nest *nest = chooser->nest;
    const struct scheduled_loop *inner = &chooser->schedule->loops[nest->rank - 1];
    if (nest->rank == 1 || inner->axis != chooser->schedule->vector_axis)
        return -1;
    return size_is(inner[-1].tile, 1) && !size_is(inner->tile, 0) ? -1 : inner[-1].axis;
}

/* The hardware fetches ahead only within a page, and not while a later pass works on a row that is
 * in the cache. */
static void choose_prefetch(struct chooser *chooser, uint32_t index)
{
    const struct nest *nest = chooser->nest;
    struct schedule *schedule = chooser->schedule;
    const struct nest_access *access = &nest->accesses[index];
    struct access_schedule *chosen = &schedule->accesses[index];
    int axis = next_axis(chooser);
    int64_t chunk = size_hint(schedule->loops[nest->rank - 1].tile);
    bool is_rereading = schedule->prefetch_pass >= 0, streams = is_streamed(chooser, index);
    bool has_rows = streams && axis >= 0 && access->axes >> axis & 1;
    bool is_read_in_bursts = has_rows && drains_a_buffer(chooser);
    bool has_long_rows = extent_of(chooser, schedule->vector_axis) >= SHORTEST_ALIGNED_ROW;
    if (has_rows && ((is_rereading && (has_long_rows || !is_read_in_bursts)) || chunk ||
                     size_hint(access->strides[axis]) >
                         extent_of(chooser, schedule->vector_axis) + NARROWEST_GAP)) {
        chosen->prefetch = is_rereading ? PREFETCH_NEAR : PREFETCH_FAR;
        chosen->prefetch_axis = axis;
        chosen->prefetch_steps = chunk && chunk < 2048 ? 3 : 1;
    } else if (is_large(chooser, index) &&
               (access->indexed_rank > 0
                    ? is_stencil(nest)
                    : is_read_in_bursts || (streams && leads_others(chooser, index)))) {
        chosen->prefetch = PREFETCH_FAR;
        chosen->prefetch_axis = schedule->vector_axis;
        chosen->prefetch_steps = (int)(PREFETCHED_BYTES / dtype_bytes(access->dtype));
    }
}

void ot_choose_cpu_memory(struct chooser *chooser)
{
    const struct nest *nest = chooser->nest;
    if (has_shape(chooser, LOOP_CACHED))
        return;
    ot_choose_cpu_stores(chooser);
    if (size_hint(nest->elements) < FEWEST_PREFETCHED && !has_shape(chooser, LOOP_LARGE))
        return;
    if (nest->passes > 1 && nest->reduced == 1U << chooser->schedule->vector_axis &&
        !reduces_columns(nest, chooser->schedule))
        chooser->schedule->prefetch_pass = 1;
    for (uint32_t i = 0; i < nest->body->accesses.count; i++)
        choose_prefetch(chooser, i);
}
