#include "schedule/attention.h"

enum {
    /* Fewer rows than this would leave too many of a tile's lanes idle. */
    FEWEST_TILED_ROWS = 7,
    MAX_ROWS_IN_REGISTERS = 4,
    FOLDED_QUERIES = 32, /* from so many on, one head fills a panel */
    CPU_KEPT = 256,
    CPU_STREAMED = 96,
    CPU_TILE_ROWS = 6,
    CPU_BYTES = MAX_PRIVATE_BYTES / 2,
    ROWS_STREAMED = 128,
    GPU_KEPT = 32,
    GPU_STREAMED = 128,
    /* What every OpenCL and every CUDA device has, less some room for the driver. */
    OPENCL_SHARED_BYTES = 31 << 10,
    CUDA_SHARED_BYTES = 47 << 10,
    GPU_GROUPS_PER_UNIT = 4,
    GPU_SHORTEST_PIECE = 128,
    MAX_PIECES = 64,
    SOFTMAX_COST = 24, /* instructions for a score */
    SLACK = 16,        /* for a vector or a register tile that starts at the last element */
};

static int fold_of(const struct attention_shape *shape)
{
    bool folds =
        shape->op != OP_ATTENTION_KEY_GRADIENT && size_hint(shape->queries) < FOLDED_QUERIES;
    return folds && shape->group <= CPU_KEPT ? (int)shape->group : 1;
}

static struct size kept_rows(const struct attention_shape *shape)
{
    return shape->op == OP_ATTENTION_KEY_GRADIENT
               ? shape->keys
               : size_mul(shape->queries, size_of(fold_of(shape)));
}

/* The heads, or the groups of them, of all batches. */
static struct size count_units(const struct attention_shape *shape)
{
    int64_t together = shape->op == OP_ATTENTION_KEY_GRADIENT ? shape->group : fold_of(shape);
    return size_mul(shape->batches, size_ceil_div(shape->heads, size_of(together)));
}

/* In vector instructions. With few queries, loading the keys counts as much as one more. */
static double cost_of(const struct target *target, const struct attention_shape *shape)
{
    double rows = (double)size_hint(shape->heads) *
                  ((double)size_hint(shape->queries) + 1 / (double)shape->group);
    return (double)size_hint(shape->batches) * rows * (double)size_hint(shape->keys) *
           (shape->widths[0] + shape->widths[1] + SOFTMAX_COST) *
           (shape->op == OP_FUSED_ATTENTION ? 1 : 2) / (double)max_i64(target->vector_lanes, 1);
}

int ot_count_attention_pieces(const struct target *target, const struct attention_shape *shape)
{
    int64_t units = target->compute_units, keys = size_hint(shape->keys), best = 1;
    int64_t tasks =
        size_hint(count_units(shape)) * ceil_div(size_hint(kept_rows(shape)), FOLDED_QUERIES);
    if (target->shape & LOOP_LARGE)
        return 3;
    if (target->loops == LOOPS_GPU)
        return (int)max_i64(
            min_i64(min_i64(GPU_GROUPS_PER_UNIT * units / tasks, keys / GPU_SHORTEST_PIECE),
                    MAX_PIECES),
            1);
    /* The busiest thread decides, and merging takes one more launch. */
    double task_cost = cost_of(target, shape) / (double)tasks,
           least = task_cost * (double)ceil_div(tasks, units);
    for (int64_t pieces = 2; pieces <= min_i64(units, MAX_PIECES) && tasks < 2 * units; pieces++) {
        double cost = task_cost * (double)ceil_div(tasks * pieces, units) / (double)pieces +
                      4 * CPU_SHARE_COST;
        best = cost < least ? pieces : best;
        least = cost < least ? cost : least;
    }
    return (int)best;
}

double ot_attention_reads(const struct graph *graph, const struct node *node, int position)
{
    const struct attention_constants *constants = attention_constants_of(node);
    if (constants->merges)
        return 0;
    struct attention_shape shape = attention_shape_of(graph, node);
    bool is_of_keys = position == ATTENTION_K || position == ATTENTION_V;
    if (constants->has_mask && position == node->operand_count - 1)
        return 1;
    if (is_of_keys == (node->op == OP_ATTENTION_KEY_GRADIENT))
        return constants->pieces;
    return (double)ceil_div(size_hint(kept_rows(&shape)), GPU_KEPT) *
           (is_of_keys ? (double)shape.group / (double)fold_of(&shape) : 1);
}

struct attention_arrays ot_attention_arrays(const struct attention_schedule *schedule,
                                            bool is_shared)
{
    const int *widths = schedule->shape.widths;
    enum op op = schedule->shape.op;
    struct attention_arrays arrays = {
        .scores = (int64_t)(schedule->streamed + (is_shared ? 0 : SLACK)) * schedule->panel,
        .column = schedule->kept};
    for (int i = 0; i < 2; i++) {
        /* In shared memory, an odd pitch avoids bank conflicts. */
        arrays.pitches[i] = widths[i] | is_shared;
        arrays.streamed[i] = schedule->streamed * arrays.pitches[i] + SLACK;
        if (i == 0 || op != OP_FUSED_ATTENTION)
            arrays.kept[i] = (int64_t)schedule->kept * widths[i];
        if (op != (i ? OP_ATTENTION_QUERY_GRADIENT : OP_FUSED_ATTENTION))
            arrays.sums[i] = schedule->kept * round_up(widths[i], schedule->result_rows);
    }
    return arrays;
}

static bool fits(const struct attention_schedule *schedule, bool is_shared, int64_t bytes)
{
    enum { COLUMNS = 5, ARRAYS = 13 };
    struct attention_arrays arrays = ot_attention_arrays(schedule, is_shared);
    int64_t elements = COLUMNS * arrays.column +
                       arrays.scores * (schedule->shape.op == OP_FUSED_ATTENTION ? 1 : 2);
    for (int i = 0; i < 2; i++)
        elements += arrays.streamed[i] + arrays.kept[i] + arrays.sums[i];
    return (elements + ARRAYS) * dtype_bytes(schedule->shape.dtype) <= bytes;
}

/* The sums fill most of the registers: 32 of them with 16 lanes, and 16 otherwise. */
static void choose_cpu_tiles(struct chooser *chooser, struct attention_schedule *own)
{
    const struct target *target = chooser->nest->target;
    int64_t rows = size_hint(kept_rows(&own->shape)),
            units = size_hint(count_units(&own->shape)) * own->pieces;
    int most = target->vector_lanes == 16 ? 4 : 2, vectors = 1;
    while (vectors < most && (int64_t)vectors * own->lanes < rows)
        vectors *= 2;
    own->vectors = ot_choose_power(chooser, vectors, 1, most);
    own->panel = own->vectors * own->lanes;
    own->score_rows = own->result_rows = own->vectors > 1 ? CPU_TILE_ROWS : 8;
    own->streamed = 24 * ot_choose_power(chooser, CPU_STREAMED / 24, 1, CPU_STREAMED / 24);
    int kept = CPU_KEPT;
    while (kept > own->panel &&
           (kept >= 2 * rows || units * ceil_div(rows, kept) < 4 * (int64_t)target->compute_units))
        kept /= 2;
    own->kept = ot_choose_power(chooser, kept, own->panel, CPU_KEPT);
    while (!fits(own, false, CPU_BYTES) && (own->kept > own->lanes || own->streamed > 24)) {
        if (own->streamed > 24 && own->streamed > own->kept)
            own->streamed /= 2;
        else
            own->kept /= 2;
        own->panel = (int)min_i64(own->panel, own->kept);
        own->vectors = own->panel / own->lanes;
    }
}

/* The group shares all arrays, and its threads share out the register tiles of each product. */
static void choose_gpu_tiles(struct chooser *chooser, struct attention_schedule *own)
{
    int bytes =
        chooser->nest->target->dialect == DIALECT_CUDA ? CUDA_SHARED_BYTES : OPENCL_SHARED_BYTES;
    /* PoCL 3.1 miscompiles the tile of one row, whose threads all load one shared number. */
    int kept = GPU_KEPT, fewest = chooser->nest->target->dialect == DIALECT_CUDA ? 1 : 2;
    while (kept > fewest && kept >= 2 * size_hint(kept_rows(&own->shape)))
        kept /= 2;
    own->kept = ot_choose_power(chooser, kept, fewest, GPU_KEPT);
    own->streamed = ot_choose_power(chooser, GPU_STREAMED, 4, GPU_STREAMED);
    for (;;) {
        own->panel = own->kept;
        own->vectors = own->kept * own->streamed >= 2 * GPU_GROUP_SIZE && own->kept > 1 ? 2 : 1;
        int across = GPU_GROUP_SIZE * own->vectors / own->kept;
        own->score_rows = (int)min_i64(ceil_div(own->streamed, across), 4);
        own->result_rows = (int)min_i64(ceil_div(own->shape.widths[1], across), 4);
        if (fits(own, true, bytes))
            return;
        bool halves_kept = own->streamed == 1 || (own->streamed < own->kept && own->kept > fewest);
        *(halves_kept ? &own->kept : &own->streamed) /= 2;
    }
}

static void choose_rows(struct chooser *chooser, struct attention_schedule *own)
{
    int64_t rows = size_hint(kept_rows(&own->shape));
    int registers = chooser->nest->target->vector_lanes == 16 ? 24 : 12;
    own->method = ATTEND_ROWS;
    own->kept = (int)ceil_div(rows, ceil_div(rows, MAX_ROWS_IN_REGISTERS));
    own->streamed = ot_choose_power(chooser, ROWS_STREAMED, 16, ROWS_STREAMED);
    own->vectors = registers / own->kept;
    while (own->shape.widths[1] / own->width_lanes % own->vectors)
        own->vectors--;
}

void ot_choose_attention(struct chooser *chooser, const struct node *node, void *own)
{
    const struct target *target = chooser->nest->target;
    struct attention_schedule *schedule = own;
    struct attention_shape shape = attention_shape_of(chooser->nest->graph, node);
    bool on_cpu = target->loops == LOOPS_CPU;
    int lanes = on_cpu ? (int)max_i64(target->vector_lanes / (dtype_bytes(shape.dtype) / 4), 1) : 1;
    *schedule = (struct attention_schedule){.shape = shape,
                                            .pieces = (int)attention_constants_of(node)->pieces,
                                            .folded = fold_of(&shape),
                                            .lanes = lanes,
                                            .width_lanes = lanes};
    while ((shape.widths[0] | shape.widths[1]) % schedule->width_lanes)
        schedule->width_lanes /= 2;
    if (attention_constants_of(node)->merges) {
        schedule->method = ATTEND_MERGE;
        struct size tasks = size_mul(size_mul(count_units(&shape), shape.queries),
                                     size_of(shape.widths[1] / schedule->width_lanes));
        ot_share_tasks(chooser, tasks, 1,
                       (double)size_hint(tasks) * schedule->pieces * SOFTMAX_COST);
        return;
    }
    if (!on_cpu)
        choose_gpu_tiles(chooser, schedule);
    else if (shape.op == OP_FUSED_ATTENTION &&
             choose_whether(chooser, size_hint(kept_rows(&shape)) < FEWEST_TILED_ROWS))
        choose_rows(chooser, schedule);
    else
        choose_cpu_tiles(chooser, schedule);
    chooser->schedule->splits_borders = on_cpu && attention_constants_of(node)->has_mask;
    struct size blocks = size_ceil_div(kept_rows(&shape), size_of(schedule->kept));
    ot_share_tasks(chooser,
                   size_mul(size_mul(count_units(&shape), blocks), size_of(schedule->pieces)),
                   GPU_GROUP_SIZE, cost_of(target, &shape));
}

void ot_print_attention(const void *own, struct text *out)
{
    const struct attention_schedule *schedule = own;
    if (schedule->method == ATTEND_MERGE)
        ot_text_printf(out, "  attention: merge %d pieces\n", schedule->pieces);
    else if (schedule->method == ATTEND_ROWS)
        ot_text_printf(out,
                       "  attention: by rows, blocks of %d keys, pieces: %d, vectorize by %d\n",
                       schedule->streamed, schedule->pieces, schedule->lanes);
    else
        ot_text_printf(
            out, "  attention: by tiles, blocks of %d %s, pieces: %d\n", schedule->streamed,
            schedule->shape.op == OP_ATTENTION_KEY_GRADIENT ? "queries" : "keys", schedule->pieces);
}
