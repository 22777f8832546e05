/* A step appends a few statements. Draws are never arguments of one call, whose order C leaves
 * open, so a seed means the same program under every compiler. */
#include "programs/generator.h"
#include "programs/line_ops.h"
#include "programs/shape_ops.h"

static enum ref_pointwise pick_pointwise(struct generator *g)
{
    /* These keep small values exact, so that errors stay visible at the end of a long chain. */
    static const enum ref_pointwise usual[] = {REF_add, REF_add,   REF_add,  REF_sub,     REF_sub,
                                               REF_mul, REF_mul,   REF_neg,  REF_maximum, REF_abs,
                                               REF_lt,  REF_where, REF_relu, REF_minimum};
    if (chance(g, 78))
        return usual[pick(g, 0, COUNT(usual) - 1)];
    return (enum ref_pointwise)pick(g, 0, REF_POINTWISE_OPS - 1);
}

/* Applies some elementwise op to t. It uses partner too, unless that is -1. */
static int compute(struct generator *g, int t, int partner)
{
    struct ref_shape shape = tensor_of(g, t)->shape;
    enum ref_pointwise op = pick_pointwise(g);
    if (partner >= 0 && ref_pointwise_ops[op].operands == 1)
        op = REF_sub;
    int count = ref_pointwise_ops[op].operands;
    if (count > 1 && partner < 0)
        partner = operand_for(g, shape);
    int third = count > 2 ? operand_for(g, shape) : t;
    int result = 0;
    if (op == REF_where) {
        int condition = emit_pointwise(g->program, REF_gt, t, third, 0);
        result = emit_pointwise(g->program, op, condition, t, partner);
    } else if (count > 1 && chance(g, 35)) {
        result = emit_pointwise(g->program, op, partner, t, third);
    } else {
        result = emit_pointwise(g->program, op, t, partner, third);
    }
    return result >= 0 ? result
                       : emit_pointwise(g->program, REF_add, t, partner < 0 ? t : partner, 0);
}

static int pick_with_axes(struct generator *g)
{
    int t = pick_tensor(g);
    return tensor_of(g, t)->shape.rank > 0 ? t : EMIT1(g->program, unsqueeze, t, 0);
}

static int with_dtype(struct generator *g, int t, optrace_dtype dtype)
{
    return tensor_of(g, t)->dtype == dtype ? t : emit_cast(g->program, t, dtype);
}

static int reduce(struct generator *g, int t, int axis)
{
    enum ref_reduction op = (enum ref_reduction)pick(g, 0, REF_REDUCTIONS - 1);
    if (chance(g, 45))
        op = chance(g, 60) ? REF_sum : REF_amax;
    int result = emit_reduce(g->program, op, t, axis, pick(g, 0, 1));
    return result >= 0 ? result : emit_reduce(g->program, REF_sum, t, axis, 0);
}

static void step_pointwise(struct generator *g)
{
    int t = pick_tensor(g);
    do
        t = compute(g, t, -1);
    while (chance(g, 30));
}

static void step_view(struct generator *g)
{
    int t = pick_tensor(g);
    do
        t = random_view(g, t);
    while (chance(g, 40));
}

/* These fuse with each other, and with what they read. */
static void step_shape(struct generator *g)
{
    int t = pick_tensor(g);
    do {
        t = chance(g, 35) ? compute(g, t, -1) : t;
        t = chance(g, 25) ? random_view(g, t) : t;
        t = random_shape_op(g, t);
    } while (chance(g, 50));
}

static void step_cast(struct generator *g)
{
    int t = pick_tensor(g);
    if (chance(g, 25))
        EMIT1(g->program, clone, t, 0);
    else
        emit_cast(g->program, t, (optrace_dtype)pick(g, 0, REF_DTYPES - 1));
}

/* A new value meets another view of itself. */
static void step_two_views(struct generator *g)
{
    int whole = compute(g, pick_tensor(g), -1);
    int part = random_view(g, whole);
    int other = carve(g, whole, tensor_of(g, part)->shape);
    compute(g, part, other);
}

/* Each result is broadcast back, sometimes along another axis than it was reduced on. */
static void step_reduce(struct generator *g)
{
    int t = pick_with_axes(g);
    struct ref_shape shape = tensor_of(g, t)->shape;
    int axis = pick_axis(g, shape.rank);
    int reduced = reduce(g, t, axis);
    while (chance(g, 55)) {
        if (chance(g, 30))
            reduced = compute(g, reduced, -1);
        int other = pick(g, 0, shape.rank - 1);
        if (shape.sizes[other] == shape.sizes[ref_axis(axis, shape.rank)])
            reduced = EMIT1(g->program, transpose, reduced, axis, other);
        t = compute(g, t, reduced);
        if (chance(g, 50))
            return;
        axis = chance(g, 60) ? axis : other;
        reduced = reduce(g, t, axis);
    }
    if (chance(g, 25))
        reduce(g, reduced, pick_axis(g, shape.rank));
}

/* What a scan or a sort reads is inlined into it. */
static void step_line(struct generator *g)
{
    int t = pick_with_axes(g);
    t = chance(g, 50) ? compute(g, t, -1) : t;
    t = random_line_op(g, t);
    if (chance(g, 30))
        compute(g, t, -1);
}

static void step_layer_norm(struct generator *g)
{
    int t = pick_with_axes(g);
    if (!ref_dtypes[tensor_of(g, t)->dtype].is_float)
        t = emit_cast(g->program, t, OPTRACE_F32);
    const struct ref_tensor *a = tensor_of(g, t);
    int weight =
        with_dtype(g, tensor_shaped(g, SHAPE(a->shape.sizes[a->shape.rank - 1])), a->dtype);
    int bias = emit_scalar(g->program, OPTRACE_F64, pick_data(g));
    emit(g->program, (struct statement){.kind = DO_layer_norm,
                                        .operand_count = 3,
                                        .operands = {t, weight, bias},
                                        .reals = {0.125}});
}

static void step_matmul(struct generator *g)
{
    int a = pick_with_axes(g);
    if (tensor_of(g, a)->dtype == OPTRACE_BOOL)
        a = emit_cast(g->program, a, OPTRACE_F32);
    struct ref_shape left = tensor_of(g, a)->shape;
    int64_t depth = left.sizes[left.rank - 1];
    int64_t columns = pick_size(g);
    if (ref_count(left) * columns > 2 * g->max_elements || depth < 2)
        columns = 1;
    struct ref_shape right = chance(g, 15) ? SHAPE(depth) : SHAPE(depth, columns);
    if (left.rank > 2 && chance(g, 60)) {
        right = left;
        right.sizes[0] = chance(g, 30) ? 1 : left.sizes[0];
        right.sizes[left.rank - 2] = depth;
        right.sizes[left.rank - 1] = columns;
    }
    int b = with_dtype(g, tensor_shaped(g, right), tensor_of(g, a)->dtype);
    int product = EMIT2(g->program, matmul, a, b, 0);
    if (chance(g, 50))
        compute(g, product, -1);
}

static void step_convolve(struct generator *g)
{
    int a = pick_with_axes(g);
    if (tensor_of(g, a)->dtype == OPTRACE_BOOL)
        a = emit_cast(g->program, a, OPTRACE_F32);
    if (tensor_of(g, a)->shape.rank == 1)
        a = EMIT1(g->program, unsqueeze, a, 0);
    struct ref_shape shape = tensor_of(g, a)->shape;
    int dimensions = shape.rank == 2 ? 1 : shape.rank == 3 ? pick(g, 1, 2) : 2;
    if (shape.rank > 4 || ref_count(shape) == 0 || ref_count(shape) > 2000)
        return;
    int64_t channels = shape.sizes[shape.rank - dimensions - 1];
    int64_t groups = chance(g, 25) ? channels : 1,
            filters = groups * pick(g, 1, groups > 1 ? 2 : 10);
    struct statement s = {.kind = DO_convolve, .integers = {1, 1, 0, 0, 1, 1, groups}};
    struct ref_shape weight = {2, {filters, channels / groups}};
    for (int i = 2 - dimensions; i < 2; i++) {
        s.integers[i] = pick(g, 1, 2);
        s.integers[2 + i] = pick(g, 0, 1);
        s.integers[4 + i] = pick(g, 1, 2);
        int64_t room =
            (shape.sizes[shape.rank - 2 + i] + 2 * s.integers[2 + i] - 1) / s.integers[4 + i];
        weight.sizes[weight.rank++] = pick(g, 1, room < 2 ? room + 1 : 3);
    }
    s.operands[s.operand_count++] = a;
    s.operands[s.operand_count++] = with_dtype(g, tensor_shaped(g, weight), tensor_of(g, a)->dtype);
    if (chance(g, 50))
        s.operands[s.operand_count++] =
            with_dtype(g, tensor_shaped(g, SHAPE(filters)), tensor_of(g, a)->dtype);
    int result = emit(g->program, s);
    if (chance(g, 50))
        compute(g, result, -1);
}

static int index_below(struct generator *g, struct ref_shape shape, int64_t limit)
{
    optrace_dtype dtype = chance(g, 70) ? OPTRACE_I64 : OPTRACE_I32;
    if (chance(g, 30)) {
        /* No other step gets to see it, so nothing writes to it. */
        int index = emit_input(g->program, dtype, shape, (struct data){DATA_INDEX, (double)limit});
        g->freed[index] = true;
        return index;
    }
    int any = with_dtype(g, tensor_shaped(g, shape), dtype);
    int bound = emit_scalar(g->program, OPTRACE_I64, (struct data){DATA_GIVEN, (double)limit});
    return emit_pointwise(g->program, REF_remainder, any, bound, 0);
}

static void step_index(struct generator *g)
{
    int t = pick_with_axes(g);
    struct ref_shape shape = tensor_of(g, t)->shape;
    int axis = pick(g, 0, shape.rank - 1);
    int64_t size = shape.sizes[axis];
    if (size == 0)
        return;
    shape.sizes[axis] = pick(g, 1, size + 2);
    if (chance(g, 45)) {
        int index = index_below(g, SHAPE(shape.sizes[axis]), size);
        EMIT2(g->program, index_select, t, index, axis);
    } else if (chance(g, 80) || shape.rank == OPTRACE_MAX_RANK) {
        int index = chance(g, 30) ? emit_reduce(g->program, REF_argmax, t, axis, 0)
                                  : index_below(g, shape, size);
        EMIT2(g->program, gather, t, index, axis);
    } else if (ref_count(shape) * 5 <= g->max_elements) {
        int index = index_below(g, shape, 5);
        EMIT1(g->program, one_hot, index, 5);
    }
}

/* The result is often copied back, which may let it be made in place. */
static void step_scatter(struct generator *g)
{
    int t = pick_with_axes(g);
    struct ref_shape shape = tensor_of(g, t)->shape;
    int axis = pick(g, 0, shape.rank - 1);
    int64_t size = shape.sizes[axis];
    if (size == 0)
        return;
    shape.sizes[axis] = pick(g, 0, size + 2);
    int result = t;
    do {
        bool moves_slices = chance(g, 50);
        int index = index_below(g, moves_slices ? SHAPE(shape.sizes[axis]) : shape, size);
        int source = with_dtype(g, tensor_shaped(g, shape), tensor_of(g, t)->dtype);
        int merge = pick(g, 0, REF_MERGES - 1);
        result = emit_scatter(g->program, moves_slices, merge, result, axis, index, source);
    } while (chance(g, 20));
    if (chance(g, 50) && !ref_repeats_elements(tensor_of(g, t)))
        EMIT2(g->program, copy, t, result, 0);
}

static void step_segments(struct generator *g)
{
    int t = pick_with_axes(g);
    int axis = pick_axis(g, tensor_of(g, t)->shape.rank);
    int64_t length = tensor_of(g, t)->shape.sizes[ref_axis(axis, tensor_of(g, t)->shape.rank)];
    optrace_dtype dtype = chance(g, 50) ? OPTRACE_I64 : OPTRACE_I32;
    int offsets = emit_input(g->program, dtype, SHAPE(pick(g, 1, length + 2)),
                             (struct data){DATA_OFFSETS, (double)length});
    g->freed[offsets] = true;
    int merge = chance(g, 50) ? REF_ADD_UP : pick(g, REF_KEEP_LARGEST, REF_KEEP_SMALLEST);
    EMIT2(g->program, segments, t, offsets, axis, merge);
}

static void step_join(struct generator *g)
{
    int t = pick_with_axes(g);
    struct ref_shape shape = tensor_of(g, t)->shape;
    bool stacks = shape.rank < OPTRACE_MAX_RANK && chance(g, 30);
    int axis = pick_axis(g, shape.rank + stacks);
    struct statement statement = {.kind = stacks ? DO_stack : DO_cat,
                                  .operand_count = pick(g, 1, 3),
                                  .operands = {t},
                                  .integers = {axis}};
    if (ref_count(shape) * statement.operand_count > g->max_elements)
        return;
    for (int i = 1; i < statement.operand_count; i++) {
        if (!stacks) {
            int64_t *size = &shape.sizes[ref_axis(axis, shape.rank)];
            *size = pick(g, *size / 2, *size);
        }
        statement.operands[i] = tensor_shaped(g, shape);
    }
    emit(g->program, statement);
}

/* Changes some or all of t's elements, unless it repeats them. */
static void overwrite(struct generator *g, int t)
{
    if (tensor_of(g, t)->is_scalar)
        return;
    int dst = t;
    while (chance(g, 55))
        dst = random_view(g, dst);
    if (ref_repeats_elements(tensor_of(g, dst)))
        return;
    struct ref_shape shape = tensor_of(g, dst)->shape;
    int how = pick(g, 0, 9);
    if (how < 3) {
        emit(g->program, (struct statement){.kind = how == 0 ? DO_write : DO_fill,
                                            .operand_count = 1,
                                            .operands = {dst}});
        return;
    }
    int src = how < 6 ? carve(g, t, shape) : operand_for(g, shape);
    if (src < 0)
        src = dst;
    if (chance(g, 55))
        src = compute(g, dst, src);
    EMIT2(g->program, copy, dst, src, 0);
}

static void step_overwrite(struct generator *g)
{
    int t = pick_tensor(g);
    overwrite(g, t);
    if (chance(g, 50))
        compute(g, t, -1);
}

static bool can_repeat(const struct generator *g, int t)
{
    const struct statement *statement = &g->program->statements[t];
    enum statement_kind kind = statement->kind;
    bool can = is_live(g, t) && (kind == DO_pointwise || kind == DO_reduce || kind == DO_matmul ||
                                 kind == DO_cast || kind == DO_clone || kind == DO_cat);
    for (int i = 0; can && i < statement->operand_count; i++)
        can = is_live(g, statement->operands[i]);
    return can && !tensor_of(g, t)->is_scalar;
}

/* A write comes between a value and its use, and often between it and the same call again. */
static void step_stale(struct generator *g)
{
    int t = pick_tensor(g);
    if (!can_repeat(g, t))
        t = compute(g, t, -1);
    struct statement statement = g->program->statements[t];
    if (chance(g, 85))
        overwrite(g,
                  chance(g, 70) ? statement.operands[pick(g, 0, statement.operand_count - 1)] : t);
    int again = chance(g, 65) ? emit(g->program, statement) : -1;
    if (again >= 0 && chance(g, 25))
        overwrite(g, again);
    compute(g, t, again);
}

static void step_read(struct generator *g)
{
    int t = pick_tensor(g);
    EMIT1(g->program, read, t, 0);
}

static void step_free(struct generator *g)
{
    int t = pick_tensor(g);
    if (chance(g, 60))
        compute(g, t, -1);
    EMIT1(g->program, free, t, 0);
    g->freed[t] = true;
}

static void take_step(struct generator *g)
{
    static const struct {
        void (*step)(struct generator *g);
        int weight;
    } steps[] = {{step_pointwise, 13}, {step_view, 11},      {step_cast, 4},    {step_two_views, 9},
                 {step_reduce, 16},    {step_layer_norm, 1}, {step_matmul, 5},  {step_index, 4},
                 {step_join, 3},       {step_overwrite, 16}, {step_stale, 11},  {step_read, 2},
                 {step_line, 7},       {step_free, 5},       {step_scatter, 6}, {step_segments, 4},
                 {step_convolve, 3},   {step_shape, 12}};
    int total = 0;
    for (int i = 0; i < COUNT(steps); i++)
        total += steps[i].weight;
    for (int i = 0, drawn = pick(g, 0, total - 1); i < COUNT(steps) && drawn >= 0; i++) {
        drawn -= steps[i].weight;
        if (drawn < 0)
            steps[i].step(g);
    }
}

/* Most results that nothing uses escape, and so do inputs and a few other values. */
static void keep_outputs(struct generator *g)
{
    struct program *program = g->program;
    bool used[MAX_STATEMENTS] = {false};
    for (int t = program->count - 1; t >= 0; t--) {
        const struct statement *statement = &program->statements[t];
        bool writes = statement->kind >= DO_fill && statement->kind <= DO_write;
        for (int i = writes; i < statement->operand_count; i++)
            used[statement->operands[i]] = true;
        int percent = used[t] ? 8 : 90;
        if (is_live(g, t) && (statement->kind == DO_input || chance(g, percent)))
            emit_keep(program, t);
    }
}

/* Large enough to need several work-items, as one row, many short rows or few long ones. */
static struct ref_shape large_shape(struct generator *g)
{
    const struct ref_shape shapes[] = {SHAPE(100003),   SHAPE(331, 331),    SHAPE(3, 40001),
                                       SHAPE(20011, 5), SHAPE(7, 129, 127), SHAPE(256, 512)};
    return shapes[pick(g, 0, COUNT(shapes) - 1)];
}

struct program *generate_program(uint64_t seed)
{
    struct generator generator = {.program = new_program(seed), .state = seed};
    struct generator *g = &generator;
    bool large = seed % 8 == 0;
    g->max_elements = large ? 270000 : 6000;
    g->usual_dtype = seed % 2 ? (optrace_dtype)(seed / 2 % REF_DTYPES) : OPTRACE_F32;
    int streams = chance(g, 55) ? 1 : pick(g, 2, STREAMS);

    /* Views made before the trace become inputs that alias each other. */
    struct ref_shape shape = large ? large_shape(g) : pick_shape(g);
    int first = emit_input(g->program, g->usual_dtype, shape, pick_data(g));
    while (chance(g, 40))
        random_view(g, first);
    emit(g->program, (struct statement){.kind = DO_enter_trace});

    for (int steps = large ? pick(g, 2, 5) : pick(g, 3, 9); steps > 0; steps--) {
        if (chance(g, 50))
            g->program->stream = pick(g, 0, streams - 1);
        take_step(g);
    }
    keep_outputs(g);
    return streams == 1 || chance(g, 50) ? add_waits(g->program) : g->program;
}
