/* The generator's choices of ops that move, pool and resize elements. Each gives t back if no such
 * op fits it. */
#include "programs/generator.h"
#include "programs/shape_ops.h"

static struct statement statement_on(enum ref_shape_op op, int t)
{
    return (struct statement){.kind = DO_shape, .op = (int)op, .operand_count = 1, .operands = {t}};
}

int random_windows(struct generator *g, int t)
{
    struct ref_shape shape = tensor_of(g, t)->shape;
    int axis = pick(g, 0, shape.rank - 1), other = pick(g, 0, shape.rank - 1);
    if (axis != other && chance(g, 50)) {
        int offset = pick(g, -2, 2);
        return EMIT_SHAPE(g->program, REF_diagonal, t, offset, axis, other - shape.rank);
    }
    int size = pick(g, 1, chance(g, 80) ? 4 : 19), step = pick(g, 1, 3);
    if (size > shape.sizes[axis] || shape.rank == OPTRACE_MAX_RANK ||
        ref_count(shape) * size / step > g->max_elements)
        return t;
    return EMIT_SHAPE(g->program, REF_unfold, t, axis, size, step);
}

static int random_move(struct generator *g, int t)
{
    struct ref_shape shape = tensor_of(g, t)->shape;
    int axis = pick_axis(g, shape.rank);
    int64_t length = shape.sizes[ref_axis(axis, shape.rank)];
    enum ref_shape_op op =
        chance(g, 25) ? REF_roll : (enum ref_shape_op)pick(g, REF_flip, REF_pad_wrap);
    if (op == REF_roll) {
        int shift = chance(g, 60) ? pick(g, -2, 2) : pick(g, -2 * length, 2 * length);
        return EMIT_SHAPE(g->program, REF_roll, t, shift, axis);
    }
    int64_t most = op == REF_pad ? 19 : op == REF_pad_edge && length ? 19 : length / 2;
    most = length < 2 && op == REF_pad_reflect ? 0 : chance(g, 70) && most > 2 ? 2 : most;
    int before = pick(g, chance(g, 20) ? -length / 3 : 0, most);
    int after = pick(g, chance(g, 20) ? -length / 3 : 0, most);
    shape.sizes[ref_axis(axis, shape.rank)] += before + after;
    return ref_count(shape) > g->max_elements ? t
                                              : EMIT_SHAPE(g->program, op, t, axis, before, after);
}

static int random_repeat(struct generator *g, int t)
{
    struct ref_shape counts = tensor_of(g, t)->shape;
    int64_t elements = ref_count(counts);
    counts.rank += counts.rank < OPTRACE_MAX_RANK && chance(g, 30);
    for (int axis = 0; axis < counts.rank; elements *= counts.sizes[axis++])
        counts.sizes[axis] = elements * 3 > g->max_elements ? 1 : pick(g, 1, 3);
    return EMIT_SIZED(g->program, REF_repeat, t, counts, 0);
}

static int random_reduction(struct generator *g, int t)
{
    const struct ref_tensor *a = tensor_of(g, t);
    enum ref_reduction op = (enum ref_reduction)pick(g, 0, REF_logsumexp);
    if (op == REF_argmax || op == REF_argmin || !ref_can_reduce(op, a->dtype, ref_count(a->shape)))
        op = REF_sum;
    int axes = pick(g, 0, (1 << a->shape.rank) - 1), correction = pick(g, 0, 1);
    return EMIT_SHAPE(g->program, REF_reduce_axes, t, op, axes, correction);
}

static int random_pool(struct generator *g, int t)
{
    const struct ref_tensor *a = tensor_of(g, t);
    bool averages = a->dtype != OPTRACE_BOOL && chance(g, 50);
    struct statement pool = statement_on(averages ? REF_avg_pool : REF_max_pool, t);
    pool.shape.rank = a->shape.rank > 1 && chance(g, 60) ? 2 : 1;
    for (int i = 0; i < pool.shape.rank; i++) {
        int64_t length = a->shape.sizes[a->shape.rank - pool.shape.rank + i];
        int64_t size = pool.shape.sizes[i] = pick(g, 1, chance(g, 85) ? 3 : 12);
        int64_t dilation = pool.integers[POOL_DILATION + i] = averages ? 1 : pick(g, 1, 2);
        int64_t padding = pool.integers[POOL_PADDING + i] = pick(g, 0, size / 2);
        pool.integers[POOL_STRIDE + i] = pick(g, 1, 3);
        if (!length || (size - 1) * dilation >= length + (2 * padding))
            return t;
    }
    pool.integers[POOL_CEIL] = chance(g, 40);
    pool.integers[POOL_COUNTS_PADDING] = chance(g, 50);
    return emit(g->program, pool);
}

static int random_resize(struct generator *g, int t)
{
    const struct ref_tensor *a = tensor_of(g, t);
    if (a->shape.rank < 2 || !ref_count(a->shape) || ref_count(a->shape) * 4 > g->max_elements)
        return t;
    bool blends = ref_dtypes[a->dtype].is_float && chance(g, 50);
    struct statement resize = statement_on(blends ? REF_resize_bilinear : REF_resize_nearest, t);
    for (int i = 0; i < 2; i++)
        resize.integers[i] = pick(g, 1, 2 * a->shape.sizes[a->shape.rank - 2 + i]);
    resize.integers[2] = chance(g, 50);
    return emit(g->program, resize);
}

int random_shape_op(struct generator *g, int t)
{
    int rank = tensor_of(g, t)->shape.rank, percent = pick(g, 0, 99);
    if (percent < 12 || rank == 0)
        return random_reduction(g, t);
    if (percent < 18)
        return random_repeat(g, t);
    if (percent < 30)
        return random_pool(g, t);
    if (percent < 35)
        return random_resize(g, t);
    if (percent >= 41 || rank < 2)
        return random_move(g, t);
    int diagonal = pick(g, -3, 3);
    return EMIT_SHAPE(g->program, percent % 2 ? REF_tril : REF_triu, t, diagonal);
}
