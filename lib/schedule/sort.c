#include "schedule/sort.h"

#include <inttypes.h>

enum {
    CPU_RUN = 1 << 14, /* its arrays fit in the second cache */
    GPU_RUN = 1 << 11, /* with 8-byte values it takes 24 KiB of shared memory */
    /* In vector instructions for each element. */
    SORTING_COST = 40,
    SELECTING_COST = 2,
    MERGING_COST = 12,
};

int64_t ot_longest_run(const struct target *target)
{
    return target->loops == LOOPS_CPU && !target->limits_loops ? CPU_RUN : GPU_RUN;
}

static void choose_merge(struct chooser *chooser, struct sort_schedule *sort)
{
    bool on_cpu = chooser->nest->target->loops == LOOPS_CPU;
    /* A task stays within one pair of runs. */
    int most = (int)min_i64(2 * sort->step.run, on_cpu ? 4096 : 8);
    sort->chunks = on_cpu ? ot_choose_power(chooser, 4, 1, 4) : 1;
    sort->chunk_length = most / sort->chunks;
}

void ot_choose_sort(struct chooser *chooser, const struct node *node, void *own)
{
    struct sort_schedule *sort = own;
    *sort = (struct sort_schedule){*(const struct sort_step *)node->constants, .threads = 1,
                                   .lanes = 1};
    const struct sort_step *step = &sort->step;
    struct size tiles = size_ceil_div(step->from[LINE_LENGTH], size_of(step->run));
    int cost = 16 * size_hint(step->to[LINE_LENGTH]) <= size_hint(step->from[LINE_LENGTH])
                   ? SELECTING_COST
                   : SORTING_COST;
    if (step->merges) {
        choose_merge(chooser, sort);
        tiles = size_ceil_div(step->to[LINE_LENGTH],
                              size_of((int64_t)sort->chunks * sort->chunk_length));
        cost = MERGING_COST;
    } else if (chooser->nest->target->loops == LOOPS_CPU) {
        sort->lanes = 16;
        chooser->schedule->splits_borders = true;
    } else {
        sort->threads = (int)min_i64(step->run / 2, GPU_GROUP_SIZE);
    }
    struct size lines = size_mul(step->from[LINE_OUTER], step->from[LINE_INNER]);
    ot_share_tasks(chooser, size_mul(lines, tiles), sort->threads,
                   (double)size_hint(chooser->nest->elements) * cost);
}

void ot_print_sort(const void *own, struct text *out)
{
    const struct sort_schedule *sort = own;
    if (sort->step.merges)
        ot_text_printf(out, "  merge: runs of %" PRId64 ", chunks: %d of %d\n", sort->step.run,
                       sort->chunks, sort->chunk_length);
    else if (sort->threads > 1)
        ot_text_printf(out, "  sort: runs of %" PRId64 ", bitonic, %d threads\n", sort->step.run,
                       sort->threads);
    else
        ot_text_printf(out, "  sort: runs of %" PRId64 ", by radix\n", sort->step.run);
}

double ot_search_reads(const struct graph *graph, const struct node *node, int position)
{
    (void)graph, (void)node;
    return position > 0;
}

void ot_choose_search(struct chooser *chooser, const struct node *node, void *own)
{
    const struct graph *graph = chooser->nest->graph;
    struct search_schedule *search = own;
    const struct sized_geometry *sorted = &operand_view(graph, node, 0)->geometry;
    struct size shape[LINE_AXES];
    shape_as_lines(sorted, sorted->rank - 1, shape);
    search->lines = shape[LINE_OUTER];
    search->length = search->values = shape[LINE_LENGTH];
    if (node->op == OP_SEARCH_LINES) {
        search->values =
            size_ceil_div(sized_elements(&result_view(graph, node)->geometry), search->lines);
        while (!size_at_most(search->length, size_of((INT64_C(1) << search->halvings) - 1)))
            search->halvings++;
    }
    bool on_cpu = chooser->nest->target->loops == LOOPS_CPU;
    search->tile = on_cpu ? 256 : 1;
    search->interleaved = on_cpu && search->halvings && size_hint(search->values) > 2
                              ? ot_choose_power(chooser, MAX_INTERLEAVED, 1, MAX_INTERLEAVED)
                              : 1;
    double values = (double)size_hint(search->lines) * (double)size_hint(search->values);
    ot_share_tasks(chooser,
                   size_mul(search->lines, size_ceil_div(search->values, size_of(search->tile))), 1,
                   values * (4 + 8 * search->halvings));
}

void ot_print_search(const void *own, struct text *out)
{
    const struct search_schedule *search = own;
    ot_text_printf(out, "  search: tile by %d, %d at a time\n", search->tile, search->interleaved);
}
