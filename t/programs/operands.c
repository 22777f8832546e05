/* The generator's choices of shapes, tensors and views. */
#include "programs/generator.h"
#include "programs/shape_ops.h"
#include "support/random.h"

int pick(struct generator *g, int64_t low, int64_t high)
{
    return (int)random_between(&g->state, low, high);
}

bool chance(struct generator *g, int percent)
{
    return pick(g, 0, 99) < percent;
}

const struct ref_tensor *tensor_of(const struct generator *g, int t)
{
    return &g->program->results[t];
}

bool is_live(const struct generator *g, int t)
{
    return tensor_of(g, t)->storage != NULL && g->program->statements[t].kind != DO_read &&
           !g->freed[t];
}

int pick_axis(struct generator *g, int rank)
{
    return pick(g, -rank, rank - 1);
}

optrace_dtype pick_dtype(struct generator *g)
{
    return chance(g, 75) ? g->usual_dtype : (optrace_dtype)pick(g, 0, REF_DTYPES - 1);
}

int64_t pick_size(struct generator *g)
{
    static const int64_t sizes[] = {1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 16, 17, 32, 33, 67};
    return chance(g, 1) ? 0 : sizes[pick(g, 0, COUNT(sizes) - 1)];
}

struct ref_shape pick_shape(struct generator *g)
{
    struct ref_shape shape = {.rank = chance(g, 80) ? pick(g, 1, 3) : pick(g, 0, OPTRACE_MAX_RANK)};
    int64_t count = 1;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        int64_t size = shape.rank > 4 ? pick(g, 1, 3) : pick_size(g);
        /* Equal sizes let a tensor meet its own transpose. */
        if (axis + 1 < shape.rank && chance(g, 25))
            size = shape.sizes[axis + 1];
        shape.sizes[axis] = count * size > g->max_elements / 2 ? 1 : size;
        count *= shape.sizes[axis];
    }
    return count > 0 && count < 32 && chance(g, 75) ? pick_shape(g) : shape;
}

struct data pick_data(struct generator *g)
{
    if (chance(g, 8))
        return (struct data){DATA_SPIKED, 40};
    return (struct data){chance(g, 20) ? DATA_MIXED : DATA_SMALL, 0};
}

int pick_tensor(struct generator *g)
{
    int t = chance(g, 65) ? g->program->count - 1 : pick(g, 0, g->program->count - 1);
    for (; t >= 0; t--)
        if (is_live(g, t) && !tensor_of(g, t)->is_scalar && chance(g, 70))
            return t;
    struct ref_shape shape = pick_shape(g);
    return new_tensor(g, pick_dtype(g), shape);
}

int new_tensor(struct generator *g, optrace_dtype dtype, struct ref_shape shape)
{
    static const enum statement_kind makers[] = {DO_zeros, DO_ones, DO_full, DO_empty, DO_arange};
    if (chance(g, 85))
        return emit_input(g->program, dtype, shape, pick_data(g));
    struct statement statement = {
        .kind = makers[pick(g, 0, COUNT(makers) - 1)], .dtype = dtype, .shape = shape};
    if (statement.kind == DO_arange && (dtype == OPTRACE_BOOL || ref_count(shape) > 200))
        statement.kind = DO_full;
    statement.reals[0] = pick(g, 0, 5);
    statement.reals[1] = statement.reals[0] + (double)ref_count(shape);
    statement.reals[2] = 1;
    int t = emit(g->program, statement);
    if (statement.kind == DO_empty)
        EMIT1(g->program, write, t, 0);
    return statement.kind == DO_arange ? emit_shaped(g->program, DO_reshape, t, shape) : t;
}

static int random_permute(struct generator *g, int t)
{
    struct statement statement = {.kind = DO_permute, .operand_count = 1, .operands = {t}};
    for (int i = 0; i < tensor_of(g, t)->shape.rank; i++) {
        int place = pick(g, 0, i);
        statement.integers[i] = statement.integers[place];
        statement.integers[place] = i;
    }
    return emit(g->program, statement);
}

/* Deals the prime factors of the element count out to new axes. */
static int random_reshape(struct generator *g, int t)
{
    int64_t left = ref_count(tensor_of(g, t)->shape);
    struct ref_shape shape = {.rank = chance(g, 85) ? pick(g, 1, 4) : pick(g, 5, OPTRACE_MAX_RANK)};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.sizes[axis] = 1;
    if (left == 0)
        shape.sizes[pick(g, 0, shape.rank - 1)] = 0;
    for (int64_t factor = 2; left > 1; factor++)
        for (; left % factor == 0; left /= factor)
            shape.sizes[pick(g, 0, shape.rank - 1)] *= factor;
    if (left == 1 && chance(g, 30))
        shape.sizes[pick(g, 0, shape.rank - 1)] = -1;
    return emit_shaped(g->program, DO_reshape, t, shape);
}

static int random_expand(struct generator *g, int t)
{
    if (tensor_of(g, t)->shape.rank < OPTRACE_MAX_RANK) {
        int axis = pick_axis(g, tensor_of(g, t)->shape.rank + 1);
        t = EMIT1(g->program, unsqueeze, t, axis);
    }
    struct ref_shape shape = tensor_of(g, t)->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t size = pick_size(g);
        if (shape.sizes[axis] == 1 && ref_count(shape) * size <= g->max_elements && chance(g, 60))
            shape.sizes[axis] = size;
    }
    if (chance(g, 30) && tensor_of(g, t)->shape.sizes[0] == shape.sizes[0])
        shape.sizes[0] = -1;
    return emit_shaped(g->program, DO_expand, t, shape);
}

static int random_part(struct generator *g, int t, int axis, int64_t size)
{
    if (size > 0 && chance(g, 20)) {
        int index = pick(g, -size, size - 1);
        return EMIT1(g->program, select, t, axis, index);
    }
    int64_t length = chance(g, 3) ? 0 : pick(g, (size + 1) / 2, size);
    int64_t start = pick(g, 0, size - length);
    int64_t stop = start + length;
    if (start < size && chance(g, 30))
        start -= size;
    if (chance(g, 50))
        return EMIT1(g->program, narrow, t, axis, start, length);
    int step = pick(g, 1, 3);
    if (chance(g, 40))
        stop = stop < size ? stop - size : size + 5;
    return EMIT1(g->program, slice, t, axis, start, stop, step);
}

int random_view(struct generator *g, int t)
{
    struct ref_shape shape = tensor_of(g, t)->shape;
    if (shape.rank == 0)
        return random_expand(g, t);
    int axis = pick_axis(g, shape.rank);
    int other = pick_axis(g, shape.rank);
    switch (pick(g, 0, 12)) {
    case 0:
    case 1:
        return EMIT1(g->program, transpose, t, axis, other);
    case 2:
        return random_permute(g, t);
    case 3:
        return random_reshape(g, t);
    case 4:
        return random_reshape(g, random_permute(g, t));
    case 5:
        return EMIT1(g->program, flatten, t, 0);
    case 6:
        return random_expand(g, t);
    case 7:
        return EMIT1(g->program, squeeze, t, axis);
    case 8:
        return random_windows(g, t);
    default:
        return random_part(g, t, axis, shape.sizes[ref_axis(axis, shape.rank)]);
    }
}

/* A tile, at any place and with any steps that fit. */
static int carve_tile(struct generator *g, int t, struct ref_shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t size = tensor_of(g, t)->shape.sizes[axis];
        int64_t length = shape.sizes[axis];
        if (size == length)
            continue;
        int step = length > 0 && 2 * length - 1 <= size ? pick(g, 1, 2) : 1;
        int64_t span = ((length - 1) * step) + 1;
        int start = pick(g, 0, size - span);
        t = step == 1 ? EMIT1(g->program, narrow, t, axis, start, length)
                      : EMIT1(g->program, slice, t, axis, start, start + span, step);
    }
    return t;
}

static bool holds_tile(struct ref_shape whole, struct ref_shape tile)
{
    bool holds = whole.rank == tile.rank;
    for (int axis = 0; holds && axis < tile.rank; axis++)
        holds = whole.sizes[axis] >= tile.sizes[axis];
    return holds;
}

int carve(struct generator *g, int t, struct ref_shape shape)
{
    if (ref_count(tensor_of(g, t)->shape) < ref_count(shape))
        return -1;
    if (tensor_of(g, t)->shape.rank > 1 && chance(g, 35))
        t = random_permute(g, t);
    if (holds_tile(tensor_of(g, t)->shape, shape) && chance(g, 85))
        return carve_tile(g, t, shape);

    t = EMIT1(g->program, flatten, t, 0);
    t = carve_tile(g, t, SHAPE(ref_count(shape)));
    if (shape.rank < 2 || chance(g, 60))
        return emit_shaped(g->program, DO_reshape, t, shape);
    int axis = pick(g, 0, shape.rank - 2);
    struct ref_shape swapped = ref_transpose((struct ref_tensor){.shape = shape}, axis, -1).shape;
    t = emit_shaped(g->program, DO_reshape, t, swapped);
    return EMIT1(g->program, transpose, t, axis, -1);
}

int tensor_shaped(struct generator *g, struct ref_shape shape)
{
    for (int tries = 0; tries < 2; tries++) {
        int t = carve(g, pick_tensor(g), shape);
        if (t >= 0)
            return t;
    }
    return new_tensor(g, pick_dtype(g), shape);
}

int operand_for(struct generator *g, struct ref_shape shape)
{
    if (chance(g, 20)) {
        optrace_dtype dtype = ref_dtypes[pick_dtype(g)].is_float ? OPTRACE_F64 : OPTRACE_I64;
        int scalar = emit_scalar(g->program, dtype, pick_data(g));
        if (chance(g, 80))
            return scalar;
        int other = emit_scalar(g->program, OPTRACE_I64, (struct data){DATA_SMALL, 0});
        return emit_pointwise(g->program, chance(g, 50) ? REF_sub : REF_mul, scalar, other, 0);
    }
    if (chance(g, 40)) {
        struct ref_shape smaller = {0};
        for (int axis = pick(g, 0, shape.rank / 2); axis < shape.rank; axis++)
            smaller.sizes[smaller.rank++] = chance(g, 40) ? 1 : shape.sizes[axis];
        shape = smaller;
    }
    return chance(g, 25) ? new_tensor(g, pick_dtype(g), shape) : tensor_shaped(g, shape);
}
