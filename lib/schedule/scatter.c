/* Chooses how a scatter is shared among threads. No method uses atomics, so the order in which
 * elements meet is fixed.
 *
 * direct   A task has some columns to itself, and goes through all positions in order.
 * private  Each chunk of positions goes into its own copy of the target, and those are reduced.
 * sorted   The indices are sorted, and each chunk reduces its runs of equal ones. */
#include "schedule/scatter.h"

#include <inttypes.h>

enum {
    CPU_SERIAL_WORK = 1 << 15,
    CPU_SHORTEST_CHUNK = 1 << 13, /* in elements */
    CPU_COLUMNS_TO_SHARE = 64,
    CPU_MAX_COPIES = 32, /* for each thread */
    GPU_SERIAL_LENGTH = 128,
    GPU_BUSY_THREADS = 1 << 15,
    GPU_LONGEST_COPY = 256,
    SORTED_CHUNK = 64,
    SHORTEST_SORTED_CHUNK = 8,
};

static struct chooser chooser_for(struct nest *nest, const struct scatter_step *step)
{
    nest->elements = size_mul(step->shape[AXIS_LENGTH], step->shape[AXIS_INNER]);
    return ot_start_choosing(nest, NULL);
}

/* More copies balance the threads and round less, and may cost a sixteenth of the source. */
static int64_t count_cpu_copies(const struct target *target, const struct scatter_step *step)
{
    int64_t fill = size_hint(step->shape[AXIS_LENGTH]) / size_hint(step->target_length);
    int64_t units = target->compute_units;
    int64_t copies = min_i64(max_i64(fill / 16, min_i64(units, 2 * fill)), CPU_MAX_COPIES * units);
    copies = min_i64(copies, (int64_t)(typical_work(step->shape) / CPU_SHORTEST_CHUNK));
    return copies > units ? copies - copies % units : max_i64(copies, 1);
}

static enum scatter_method method_on_cpu(const struct target *target,
                                         const struct scatter_step *step, bool may_be_direct)
{
    int64_t length = size_hint(step->shape[AXIS_LENGTH]), size = size_hint(step->target_length);
    int64_t shares = size_hint(step->shape[AXIS_OUTER]) *
                     max_i64(size_hint(step->shape[AXIS_INNER]) / CPU_COLUMNS_TO_SHARE, 1);
    bool is_small = typical_work(step->shape) <= CPU_SERIAL_WORK;
    if (!may_be_direct)
        return size <= max_i64(8 * length, 1024) ? SCATTER_PRIVATE : SCATTER_SORTED;
    if (is_small || shares >= target->compute_units)
        return SCATTER_DIRECT;
    if (step->rule.pointwise != OP_COPY && count_cpu_copies(target, step) > shares)
        return SCATTER_PRIVATE;
    /* Sorting an index costs about as much as moving a short row. */
    bool has_rows = step->moves_rows && size_hint(step->shape[AXIS_INNER]) >= CPU_COLUMNS_TO_SHARE;
    return has_rows && 4 * shares <= target->compute_units ? SCATTER_SORTED : SCATTER_DIRECT;
}

static enum scatter_method method_on_gpu(const struct scatter_step *step, bool may_be_direct)
{
    int64_t threads = size_hint(step->shape[AXIS_OUTER]) * size_hint(step->shape[AXIS_INNER]);
    if (may_be_direct &&
        (size_hint(step->shape[AXIS_LENGTH]) <= GPU_SERIAL_LENGTH || threads >= GPU_BUSY_THREADS))
        return SCATTER_DIRECT;
    return step->rule.pointwise != OP_COPY && size_hint(step->target_length) <= GPU_LONGEST_COPY
               ? SCATTER_PRIVATE
               : SCATTER_SORTED;
}

void ot_choose_scatter_method(const struct target *target, optrace_dtype dtype,
                              struct scatter_step *step)
{
    struct nest nest = {.target = target};
    struct chooser chooser = chooser_for(&nest, step);
    struct size length = step->shape[AXIS_LENGTH];
    /* The direct method would round a sum to the dtype after each term. */
    bool may_be_direct =
        !(dtype_is_encoded(dtype) && ot_ops[step->rule.reduction].adds) || size_is(length, 1);
    bool on_cpu = target->loops == LOOPS_CPU, may_be_private = step->rule.pointwise != OP_COPY;
    step->method =
        on_cpu ? method_on_cpu(target, step, may_be_direct) : method_on_gpu(step, may_be_direct);
    if (has_shape(&chooser, LOOP_COLUMNS) && !size_is(length, 1))
        step->method = SCATTER_SORTED;
    else if (has_shape(&chooser, LOOP_LARGE) && may_be_private)
        step->method = SCATTER_PRIVATE;
    step->chunk = length;
    if (step->method == SCATTER_PRIVATE && on_cpu) {
        int64_t fewest = has_shape(&chooser, LOOP_LARGE) ? 3 : 1;
        step->chunk = size_round_up(
            size_ceil_div(length, size_of(max_i64(count_cpu_copies(target, step), fewest))),
            fewest > 1 ? 1 : 16);
    } else if (step->method == SCATTER_PRIVATE) {
        step->chunk = size_max(step->target_length, size_of(GPU_SERIAL_LENGTH / 2));
    }
    step->chunks = step->method == SCATTER_DIRECT ? size_of(1) : size_ceil_div(length, step->chunk);
}

void ot_choose_sorted_chunks(const struct target *target, struct scatter_step *step)
{
    struct nest nest = {.target = target};
    struct chooser chooser = chooser_for(&nest, step);
    int best = has_shape(&chooser, LOOP_LARGE) ? SHORTEST_SORTED_CHUNK
               : target->loops == LOOPS_CPU    ? 4 * SORTED_CHUNK
                                               : SORTED_CHUNK;
    step->chunk = size_of(ot_choose_power(&chooser, best, SHORTEST_SORTED_CHUNK, SORTED_CHUNK));
    step->chunks = size_at_most(step->shape[AXIS_LENGTH], step->chunk)
                       ? size_of(1)
                       : size_ceil_div(step->shape[AXIS_LENGTH], step->chunk);
}

void ot_choose_scatter(struct chooser *chooser, const struct node *node, void *own)
{
    const struct target *target = chooser->nest->target;
    struct scatter_schedule *chosen = own;
    const struct scatter_step *step = node->constants;
    struct size inner = step->shape[AXIS_INNER];
    struct size tasks = size_mul(step->shape[AXIS_OUTER], step->chunks);
    double work = typical_work(step->shape);
    chosen->step = *step;
    chosen->columns = ot_choose_columns(chooser, inner, (double)size_hint(tasks),
                                        work > CPU_SERIAL_WORK ? target->compute_units : 1);
    if (step->method == SCATTER_SORTED && !step->moves_rows)
        chosen->columns = (struct column_schedule){size_of(1), inner, 1, true};
    chosen->lanes = 1;
    if (target->loops == LOOPS_CPU && size_is(inner, 1) && step->method != SCATTER_SORTED)
        chosen->lanes = ot_choose_power(chooser, has_shape(chooser, LOOP_NARROW) ? 8 : 16, 1, 16);
    chooser->schedule->splits_borders = chosen->lanes > 1 || !chosen->columns.has_one_step;
    double cost = 8 * work / (step->moves_rows ? chosen->columns.lanes : 1);
    ot_share_tasks(chooser, size_mul(tasks, chosen->columns.tiles), 1, cost);
}

void ot_print_scatter(const void *own, struct text *out)
{
    static const char *const methods[] = {"direct", "to private copies", "of sorted runs"};
    const struct scatter_schedule *chosen = own;
    ot_text_printf(out, "  scatter %s: %" PRId64 " chunks of %" PRId64 ", vectorize by %d\n",
                   methods[chosen->step.method], size_hint(chosen->step.chunks),
                   size_hint(chosen->step.chunk), chosen->lanes);
    ot_print_columns(&chosen->columns, out);
}
