/* A schedule's text form, for people and tests. */
#include "schedule/schedule.h"

#include "core/hash_table.h"

#include <inttypes.h>

static void print_loop(const struct nest *nest, const struct schedule *schedule,
                       const struct scheduled_loop *loop, struct text *out)
{
    bool has_vectors = loop->axis == schedule->vector_axis && schedule->lanes > 1;
    ot_text_printf(out, "  axis %d of %" PRId64 ": %s", loop->axis,
                   size_hint(nest->sizes[loop->axis]),
                   nest_reduces_axis(nest, loop->axis) ? "reduce"
                   : size_is(loop->tile, 0)            ? "serial"
                                                       : "parallel");
    if (size_hint(loop->tile) > 1)
        ot_text_printf(out, ", tile by %" PRId64, size_hint(loop->tile));
    if (loop->threads > 1)
        ot_text_printf(out, ", %d threads", loop->threads);
    if (has_vectors)
        ot_text_printf(out, ", vectorize by %d%s", schedule->lanes,
                       schedule->aligns_stores ? ", align stores" : "");
    ot_text_add(out, loop->is_unrolled ? ", unroll\n" : "\n");
}

static void print_access(const struct access_schedule *access, uint32_t index, struct text *out)
{
    static const char *const stagings[] = {[STAGE_TILE] = "a transposed tile",
                                           [STAGE_SHORT_ROWS] = "a row for each lane",
                                           [STAGE_LINES] = "a buffer of lines"};
    if (access->load)
        ot_text_printf(out, "  access %u: load through %s\n", index, stagings[access->load]);
    if (access->prefetch)
        ot_text_printf(out, "  access %u: prefetch %d ahead along axis %d\n", index,
                       access->prefetch_steps, access->prefetch_axis);
    if (access->store)
        ot_text_printf(out, "  access %u: store through %s\n", index, stagings[access->store]);
    if (access->passes_cache)
        ot_text_printf(out, "  access %u: store past the cache\n", index);
}

static void print_product(const struct product_schedule *product, struct text *out)
{
    static const char *const forms[] = {[FORM_PACKED] = "packed",
                                        [FORM_DOTS] = "as dot products",
                                        [FORM_SCALED_ROWS] = "as scaled rows",
                                        [FORM_SHARED] = "through shared memory"};
    static const char *const paths[] = {[PATH_COPIED] = "copy it into a tile",
                                        [PATH_ALONG_DEPTH] = "compute a tile along the depth",
                                        [PATH_ACROSS] = "compute a tile across the depth"};
    ot_text_printf(
        out, "  product %s: blocks of %" PRId64 " x %" PRId64 ", registers for %d x %d\n",
        forms[product->form], size_hint(product->block[SIDE_ROWS]),
        size_hint(product->block[SIDE_COLUMNS]), product->register_rows,
        product->register_vectors * (product->form == FORM_DOTS ? 1 : product->register_lanes));
    for (int factor = 0; factor < FACTOR_COUNT; factor++)
        if (product->paths[factor])
            ot_text_printf(out, "  factor %c: %s\n", "ab"[factor], paths[product->paths[factor]]);
    for (int axis = 0; axis < LAYOUT_MAX_RANK; axis++)
        if (product->unrolled[axis] > 1)
            ot_text_printf(out, "  axis %d: unroll by %d\n", axis, product->unrolled[axis]);
    if (product->scale != NO_INDEX)
        ot_text_printf(out, "  value %u: scale each iteration's sum\n", product->scale);
}

void ot_print_tasks(const struct schedule *schedule, struct text *out)
{
    ot_text_printf(out, "  tasks: %" PRId64 ", with %" PRId64 " in a group of %d; %d-bit indices\n",
                   size_hint(schedule->tasks), size_hint(schedule->tasks_per_group),
                   schedule->group_size, schedule->has_narrow_indices ? 32 : 64);
}

void ot_schedule_print(const struct nest *nest, const struct schedule *schedule, struct text *out)
{
    ot_print_tasks(schedule, out);
    if (schedule->product.form)
        print_product(&schedule->product, out);
    for (int level = 0; level < nest->rank && !schedule->product.form; level++)
        print_loop(nest, schedule, &schedule->loops[level], out);
    for (uint32_t i = 0; i < nest->body->accesses.count; i++)
        print_access(&schedule->accesses[i], i, out);
    for (uint32_t i = 0; i < nest->body->values.count; i++) {
        const struct value_schedule *value = &schedule->values[i];
        if (value->accumulators)
            ot_text_printf(out, "  value %u: %s in pass %d, accumulators: %d%s\n", i,
                           ot_ops[nest_value(nest, i)->code].name, nest_value(nest, i)->level,
                           value->accumulators, value->has_subtotals ? ", subtotals" : "");
        if (value->is_cached)
            ot_text_printf(out, "  value %u: cache in private memory\n", i);
    }
}

uint64_t ot_order_of_sums(const struct nest *nest, const struct schedule *schedule)
{
    const struct product_schedule *product = &schedule->product;
    if (product->form) {
        int choices[] = {(int)product->form, product->packed_depth, product->depth_axis,
                         product->scale != NO_INDEX};
        return XXH3_64bits_withSeed(product->unrolled, sizeof product->unrolled,
                                    XXH3_64bits(choices, sizeof choices));
    }
    if (!nest->reduced)
        return 0;
    struct text text = {0};
    ot_text_printf(&text, "%u %d %d %d", nest->reduced, schedule->vector_axis, schedule->lanes,
                   schedule->interleaves_teams);
    for (int level = 0; level < nest->rank; level++) {
        const struct scheduled_loop *loop = &schedule->loops[level];
        ot_text_printf(&text, ", %d %d ", loop->axis, loop->threads);
        ot_size_print(nest->sizes[loop->axis], &text);
    }
    for (uint32_t i = 0; i < nest->body->values.count; i++) {
        const struct value_schedule *value = &schedule->values[i];
        if (nest_value(nest, i)->kind == VALUE_REDUCE)
            ot_text_printf(&text, ", %d %d %d", value->accumulators, value->has_subtotals,
                           value->takes_product);
    }
    uint64_t hash = XXH3_64bits(ot_text_string(&text), text.bytes.count);
    ot_text_release(&text);
    return hash;
}
