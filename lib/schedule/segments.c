/* Chooses how a segment reduction is shared among threads. Its elements and the ends of its
 * segments are seen as one sequence, which is cut into equal chunks. This is Merrill and Garland's
 * merge-based split: neither a long segment nor many empty ones cost more than their share. */
#include "schedule/scatter.h"

enum {
    SHORTEST_CHUNK = 8,
    SPARE_SEARCH_STEPS = 4,
    CPU_SMALL_CHUNK = 1 << 12, /* in elements */
    CPU_LARGE_CHUNK = 1 << 15,
    CPU_CHUNK_OF_ROWS = 1 << 9,
    GPU_CHUNK_OF_ROWS = 1 << 7,
    GPU_WIDE_ROW = 16, /* for a thread in each column to read memory well */
};

static bool is_staged(const struct target *target, const struct segment_step *step)
{
    return target->loops == LOOPS_GPU && size_hint(step->shape[AXIS_INNER]) < GPU_WIDE_ROW;
}

static int best_chunk(const struct target *target, const struct segment_step *step)
{
    if (target->loops == LOOPS_GPU)
        return is_staged(target, step) ? MAX_STAGED_CHUNK : GPU_CHUNK_OF_ROWS;
    int64_t inner = size_hint(step->shape[AXIS_INNER]);
    double share = typical_work(step->shape) / (8.0 * target->compute_units);
    int elements = CPU_SMALL_CHUNK;
    while (elements < CPU_LARGE_CHUNK && 2 * elements <= share)
        elements *= 2;
    return (int)max_i64(elements / inner, CPU_CHUNK_OF_ROWS);
}

void ot_choose_segment_chunks(const struct target *target, struct segment_step *step)
{
    struct size items = size_add(step->shape[AXIS_LENGTH], step->segments);
    struct nest nest = {.target = target, .elements = items};
    struct chooser chooser = ot_start_choosing(&nest, NULL);
    int best = best_chunk(target, step);
    if (has_shape(&chooser, LOOP_LARGE) && size_hint(items) <= best)
        best = 4 * SHORTEST_CHUNK;
    step->chunk = ot_choose_power(&chooser, best, SHORTEST_CHUNK, MAX_STAGED_CHUNK);
    struct size chunk = size_of(step->chunk);
    step->chunks = size_at_most(items, chunk) ? size_of(1) : size_ceil_div(items, chunk);
}

void ot_choose_segments(struct chooser *chooser, const struct node *node, void *own)
{
    const struct target *target = chooser->nest->target;
    struct segment_schedule *chosen = own;
    const struct segment_step *step = node->constants;
    struct size inner = step->shape[AXIS_INNER];
    struct size tasks = size_mul(step->shape[AXIS_OUTER], step->chunks);
    chosen->step = *step;
    chosen->is_staged = is_staged(target, step);
    chosen->columns = ot_choose_columns(chooser, inner, (double)size_hint(tasks), 1);
    /* A symbolic count gets room to grow. */
    chosen->search_steps = 64 - __builtin_clzll((uint64_t)size_actual(step->segments)) +
                           (size_is_constant(step->segments) ? 0 : SPARE_SEARCH_STEPS);
    size_at_most(step->segments, size_of((INT64_C(1) << chosen->search_steps) - 1));
    chosen->lanes = 1;
    if (target->loops == LOOPS_CPU && size_is(inner, 1))
        chosen->lanes = ot_choose_power(chooser, 8, 1, 16);
    chooser->schedule->splits_borders = chosen->lanes > 1 || !chosen->columns.has_one_step;
    double work = typical_work(step->shape) + (double)size_hint(step->segments) *
                                                  (double)size_hint(step->shape[AXIS_OUTER]) *
                                                  (double)size_hint(inner);
    ot_share_tasks(chooser, size_mul(tasks, chosen->columns.tiles),
                   chosen->is_staged ? GPU_GROUP_SIZE : 1, 4 * work / chosen->columns.lanes);
}

void ot_print_segments(const void *own, struct text *out)
{
    const struct segment_schedule *chosen = own;
    ot_text_printf(out, "  segments: chunks of %d, vectorize by %d%s\n", chosen->step.chunk,
                   chosen->lanes, chosen->is_staged ? ", stage in shared memory" : "");
    ot_print_columns(&chosen->columns, out);
}
