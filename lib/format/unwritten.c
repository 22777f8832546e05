/* A buffer that is written in parts has a bit for each element. That work is rationed, so that time
 * stays in proportion to the program. Without bits, only a read outside all writes is found. */
#include "format/analysis.h"

#include "core/arithmetic.h"

enum { SPARE_WORDS = 1 << 24, WORDS_PER_ACTION = 64 };

struct coverage {
    int64_t start, end; /* the bytes that hold all writes */
    int64_t written;    /* elements */
    uint64_t *bits;
    bool is_rough; /* it has no bits, and never will */
    bool is_settled;
};

struct sweep {
    struct coverage *coverage;
    const struct region *region;
    int64_t element_bytes;
    bool writes;
};

/* These give false at an element that is read and was not written. */
static bool sweep_run(const struct sweep *sweep, int64_t offset)
{
    int64_t end = (offset + sweep->region->run) / sweep->element_bytes;
    for (int64_t at = offset / sweep->element_bytes, count; at < end; at += count) {
        count = min_i64(end - at, 64 - at % 64);
        uint64_t *word = &sweep->coverage->bits[at / 64];
        uint64_t missing = (UINT64_MAX >> (64 - count) << at % 64) & ~*word;
        if (missing && !sweep->writes)
            return false;
        sweep->coverage->written += __builtin_popcountll(missing);
        *word |= missing;
    }
    return true;
}

static bool sweep_axes(const struct sweep *sweep, int axis, int64_t offset)
{
    if (axis == sweep->region->rank)
        return sweep_run(sweep, offset);
    for (int64_t i = 0; i < sweep->region->axes[axis].count; i++)
        if (!sweep_axes(sweep, axis + 1, offset + i * sweep->region->axes[axis].stride))
            return false;
    return true;
}

static void drop_bits(struct coverage *coverage)
{
    ot_free(coverage->bits);
    coverage->bits = NULL;
    coverage->is_rough = true;
}

static bool has_bits_for(const struct sweep *sweep, int64_t elements, int64_t *words_left)
{
    struct coverage *coverage = sweep->coverage;
    int64_t words = sweep->region->run / sweep->element_bytes / 64 + 1, all = elements / 64 + 1;
    for (int d = 0; d < sweep->region->rank; d++)
        words *= sweep->region->axes[d].count;
    words += coverage->bits ? 0 : all;
    if (coverage->is_rough || words > *words_left) {
        if (sweep->writes)
            drop_bits(coverage);
        return false;
    }
    *words_left -= words;
    if (!coverage->bits)
        coverage->bits = ot_alloc_zeroed((size_t)all, sizeof *coverage->bits);
    return coverage->bits;
}

/* Gives false for a read of what was not written. */
static bool take_access(const struct survey *survey, const struct action *action,
                        struct coverage *coverage, int64_t *words_left)
{
    const struct buffer *buffer = &survey->buffers.items[action->subject];
    struct region region;
    ot_action_region(survey, action, &region);
    struct sweep sweep = {coverage, &region, buffer->shape.element_bytes,
                          action->kind == ACTION_WRITE};
    int64_t end = region_last(&region) + 1, elements = buffer->bytes / buffer->shape.element_bytes;
    if (!sweep.writes) {
        if (action->is_wide || buffer->has_unknown_size)
            return coverage->end > 0;
        return region.offset >= coverage->start && end <= coverage->end &&
               (!has_bits_for(&sweep, elements, words_left) ||
                sweep_axes(&sweep, 0, region.offset));
    }
    coverage->start = coverage->end ? min_i64(coverage->start, region.offset) : region.offset;
    coverage->end = max_i64(coverage->end, end);
    if (region.run < buffer->bytes && !buffer->has_unknown_size &&
        has_bits_for(&sweep, elements, words_left))
        sweep_axes(&sweep, 0, region.offset);
    coverage->is_settled = region.run == buffer->bytes || coverage->written == elements;
    return true;
}

bool ot_find_unwritten_reads(const struct survey *survey, struct action_indices *reads)
{
    struct coverage *coverages = ot_alloc_zeroed(survey->buffers.count + 1, sizeof *coverages);
    int64_t words_left = SPARE_WORDS + (int64_t)survey->actions.count * WORDS_PER_ACTION;
    for (uint32_t i = 0; coverages && i < survey->actions.count; i++) {
        const struct action *action = &survey->actions.items[i];
        if (!action_is_access(action) || !survey->buffers.items[action->subject].starts_unwritten ||
            coverages[action->subject].is_settled)
            continue;
        struct coverage *coverage = &coverages[action->subject];
        if (!take_access(survey, action, coverage, &words_left))
            coverage->is_settled = ARRAY_PUSH(reads->list, i);
        if (coverage->is_settled || survey->buffers.items[action->subject].last_action == i)
            drop_bits(coverage);
    }
    ot_free(coverages);
    return !ot_failed();
}
