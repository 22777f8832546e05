/* Splits each vector loop into an interior and its borders.
 *
 * The interior has whole vectors. Where positions make indices, it is also cut down until each
 * comparison of a position is the same all through it as at the loop's middle. Clamped, wrapped and
 * padded indices are then plain runs there, with no masks and no remainders. One more copy of the
 * body serves both borders.
 *
 * A stencil's borders are thin, and a whole vector of gathers would cost more than all its
 * interior. Those take a scalar copy instead, and the interior's first and last vectors overlap the
 * others. */
#include "loops/borders.h"

/* So small, sums of a position, an offset and a bound cannot wrap. */
#define MAX_OFFSET (INT64_C(1) << 60)

enum { THICKEST_SCALAR_BORDER = 4 };

/* All are in the new loops. */
struct interior {
    loop_ref position, begin, end, middle;
    loop_ref low, high, exists; /* as far as is known */
    int outer_depth;            /* values that are no deeper do not change in the loop */
    bool follows_indices;
};

struct splitter {
    const struct loops *from;
    struct loops to;
    loop_ref *copies;
    loop_ref split, end; /* the old loop that is being copied, and where that copy ends */
    struct interior *interior;
    bool takes_one_lane;
};

static bool is_invariant(const struct splitter *splitter, loop_ref ref)
{
    return splitter->to.instructions.items[ref].depth <= splitter->interior->outer_depth &&
           operation_at(&splitter->to, ref)->lanes == 1;
}

static void require(struct splitter *splitter, loop_ref condition)
{
    splitter->interior->exists = COMPUTE(&splitter->to, AND, splitter->interior->exists, condition);
}

static loop_ref clamp(struct loops *to, loop_ref value, loop_ref low, loop_ref high)
{
    return EMIT(to, MIN, OPERANDS(EMIT(to, MAX, OPERANDS(value, low)), high));
}

static loop_ref clamp_magnitude(struct loops *to, loop_ref value, int64_t most)
{
    loop_ref low = ot_loops_constant(to, OPTRACE_I64, -most);
    return clamp(to, value, low, ot_loops_constant(to, OPTRACE_I64, most));
}

/* The invariant i64 that a scalar adds to step * position, or 0 if it is no such sum. */
static loop_ref offset_of_scalar(struct splitter *splitter, loop_ref ref, int64_t step)
{
    struct loops *to = &splitter->to;
    struct operation is = *operation_at(to, ref);
    if (ref == splitter->interior->position)
        return step == 1 ? ot_loops_constant(to, OPTRACE_I64, 0) : 0;
    if (is.op == LOOP_CAST && operation_at(to, is.operands[0])->is_index)
        return offset_of_scalar(splitter, is.operands[0], step);
    if (is.op != LOOP_APPLY || is.code > PRIMITIVE_MUL)
        return 0;
    if (is.code == PRIMITIVE_MUL) {
        loop_ref inner = is_constant(to, is.operands[1], step)
                             ? offset_of_scalar(splitter, is.operands[0], 1)
                             : 0;
        return inner ? COMPUTE(to, MUL, inner, ot_loops_widen(to, is.operands[1])) : 0;
    }
    int side = is.code == PRIMITIVE_ADD && is_invariant(splitter, is.operands[0]);
    loop_ref offset = is_invariant(splitter, is.operands[!side])
                          ? offset_of_scalar(splitter, is.operands[side], step)
                          : 0;
    return offset ? EMIT(to, APPLY, .code = is.code,
                         OPERANDS(offset, ot_loops_widen(to, is.operands[!side])))
                  : 0;
}

/* A vector whose lanes are offset + step * their positions. With no offset, it is no such vector.
 */
struct run {
    loop_ref offset;
    int64_t step;
};

static struct run run_of(struct splitter *splitter, loop_ref ref)
{
    const struct operation *is = operation_at(&splitter->to, ref);
    for (int64_t step = 1; is->op == LOOP_RAMP && step <= LONGEST_LITERAL_STEP; step++)
        if (is_constant(&splitter->to, is->operands[1], step))
            return (struct run){offset_of_scalar(splitter, is->operands[0], step), step};
    return (struct run){0};
}

static loop_ref build_run(struct splitter *splitter, struct run run, uint8_t lanes)
{
    struct loops *to = &splitter->to;
    loop_ref step = ot_loops_constant(to, OPTRACE_I64, run.step);
    loop_ref first = COMPUTE(to, MUL, ot_loops_widen(to, splitter->interior->position), step);
    return EMIT(to, RAMP, .lanes = lanes, OPERANDS(COMPUTE(to, ADD, first, run.offset), step));
}

/* Gives run < bound + extra, and keeps the interior where that does not change. */
static loop_ref is_below(struct splitter *splitter, struct run run, loop_ref bound, int extra)
{
    struct loops *to = &splitter->to;
    struct interior *interior = splitter->interior;
    require(splitter, COMPUTE(to, EQ, run.offset, clamp_magnitude(to, run.offset, MAX_OFFSET)));
    loop_ref turn = COMPUTE(to, SUB, clamp_magnitude(to, bound, 4 * MAX_OFFSET), run.offset);
    /* A negative quotient is rounded the wrong way, but is clamped to the loop's begin anyway. */
    turn = COMPUTE(to, ADD, turn, ot_loops_constant(to, OPTRACE_I64, extra + run.step - 1));
    turn = COMPUTE(to, DIV, turn, ot_loops_constant(to, OPTRACE_I64, run.step));
    loop_ref begin = ot_loops_widen(to, interior->begin);
    turn = clamp(to, turn, begin, ot_loops_widen(to, interior->end));
    turn = EMIT(to, CAST, .type = OPTRACE_I64, .is_index = true, OPERANDS(turn));
    loop_ref holds = COMPUTE(to, LT, interior->middle, turn);
    interior->low =
        EMIT(to, MAX, OPERANDS(interior->low, COMPUTE(to, SELECT, holds, interior->begin, turn)));
    interior->high =
        EMIT(to, MIN, OPERANDS(interior->high, COMPUTE(to, SELECT, holds, turn, interior->end)));
    return holds;
}

static loop_ref settle_comparison(struct splitter *splitter, const struct operation *comparison)
{
    struct loops *to = &splitter->to;
    int side = is_invariant(splitter, comparison->operands[0]);
    loop_ref bound = comparison->operands[!side];
    struct run run = run_of(splitter, comparison->operands[side]);
    if (!run.offset || !is_invariant(splitter, bound))
        return 0;
    if (comparison->code == PRIMITIVE_LT || comparison->code == PRIMITIVE_LE) {
        loop_ref holds = is_below(splitter, run, bound, (comparison->code == PRIMITIVE_LE) != side);
        return side ? COMPUTE(to, NOT, holds) : holds;
    }
    /* Equality holds at one position, and that is too few for an interior. */
    is_below(splitter, run, bound, 0);
    is_below(splitter, run, bound, 1);
    return ot_loops_constant(to, OPTRACE_BOOL, comparison->code == PRIMITIVE_NE);
}

/* Between two multiples of the divisor, a remainder only takes off the lower one. */
static loop_ref settle_remainder(struct splitter *splitter, const struct operation *remainder)
{
    struct loops *to = &splitter->to;
    struct run run = run_of(splitter, remainder->operands[0]);
    loop_ref divisor = remainder->operands[1];
    if (!run.offset || run.step != 1 || !is_invariant(splitter, divisor))
        return 0;
    loop_ref zero = ot_loops_constant(to, OPTRACE_I64, 0);
    loop_ref middle = COMPUTE(to, ADD, ot_loops_widen(to, splitter->interior->middle), run.offset);
    require(splitter, COMPUTE(to, LT, zero, divisor));
    require(splitter, COMPUTE(to, LE, zero, middle));
    is_below(splitter, run, zero, 0);
    loop_ref multiple = COMPUTE(to, SUB, middle, COMPUTE(to, REM, middle, divisor));
    run.offset = COMPUTE(to, SUB, run.offset, multiple);
    is_below(splitter, run, zero, 0);
    is_below(splitter, run, divisor, 0);
    return build_run(splitter, run, remainder->lanes);
}

/* Between positions and a bound or their mirror image, the interior is where the positions are
 * chosen. */
static loop_ref settle_choice(struct splitter *splitter, const struct operation *select)
{
    struct loops *to = &splitter->to;
    loop_ref condition = select->operands[0];
    if (!is_invariant(splitter, condition))
        return 0;
    if (operation_at(to, condition)->op == LOOP_LIKELY) {
        require(splitter, condition);
        return select->operands[1];
    }
    struct run a = run_of(splitter, select->operands[1]), b = run_of(splitter, select->operands[2]);
    if (a.offset && b.offset && a.step == b.step)
        return build_run(splitter,
                         (struct run){COMPUTE(to, SELECT, condition, a.offset, b.offset), a.step},
                         select->lanes);
    loop_ref other = select->operands[a.offset ? 2 : 1];
    if (!a.offset == !b.offset ||
        !(is_invariant(splitter, other) || operation_at(to, other)->op == LOOP_RAMP))
        return 0;
    require(splitter, a.offset ? condition : COMPUTE(to, NOT, condition));
    return select->operands[a.offset ? 1 : 2];
}

/* What an operation comes to in the interior, or 0 if it stays. */
static loop_ref settle(struct splitter *splitter, struct operation *operation)
{
    /* This load is hoisted out of the interior, so it may not count on there being one. */
    if (operation->op == LOOP_GATHER && is_invariant(splitter, operation->operands[1]))
        operation->operands[1] =
            COMPUTE(&splitter->to, SELECT, splitter->interior->exists, operation->operands[1],
                    ot_loops_constant(&splitter->to, OPTRACE_I64, 0));
    if (operation->op == LOOP_LIKELY && is_invariant(splitter, operation->operands[0])) {
        require(splitter, operation->operands[0]);
        return ot_loops_constant(&splitter->to, OPTRACE_BOOL, 1);
    }
    if (operation->op != LOOP_APPLY)
        return 0;
    if (operation->code >= PRIMITIVE_LT && operation->code <= PRIMITIVE_NE)
        return settle_comparison(splitter, operation);
    return operation->code == PRIMITIVE_REM      ? settle_remainder(splitter, operation)
           : operation->code == PRIMITIVE_SELECT ? settle_choice(splitter, operation)
                                                 : 0;
}

static bool contains(const struct loops *loops, loop_ref block, enum loop_op op)
{
    const struct instruction *all = loops->instructions.items;
    for (loop_ref at = all[block].first; at; at = all[at].next)
        if (all[at].is.op == op || contains(loops, at, op))
            return true;
    return false;
}

static void copy_block(struct splitter *splitter, loop_ref block);

static void copy_body(struct splitter *splitter, loop_ref loop, loop_ref position, loop_ref end)
{
    splitter->split = loop;
    splitter->end = end;
    splitter->copies[loop] = position;
    copy_block(splitter, loop);
}

/* Copies the border before the interior, or the one after it. */
static void copy_border(struct splitter *splitter, loop_ref loop, const struct interior *interior,
                        loop_ref is_second, const loop_ref edges[2], loop_ref is_wanted,
                        int64_t lanes)
{
    struct loops *to = &splitter->to;
    loop_ref begin = COMPUTE(to, SELECT, is_second, edges[1], interior->begin);
    loop_ref end = COMPUTE(to, SELECT, is_second, interior->end, edges[0]);
    end = COMPUTE(to, SELECT, is_wanted, end, begin);
    splitter->takes_one_lane = lanes == 1;
    copy_body(splitter, loop, ot_loops_open_for(to, FOR_ROLLED, begin, end, lanes), end);
    splitter->takes_one_lane = false;
    ot_loops_close(to);
}

/* What is left after whole vectors is at most one more. Without a loop, its masks can be hoisted.
 */
static void copy_remainder(struct splitter *splitter, loop_ref loop, loop_ref begin, loop_ref end)
{
    EMIT(&splitter->to, IF, OPERANDS(COMPUTE(&splitter->to, LT, begin, end)));
    copy_body(splitter, loop, begin, end);
    ot_loops_close(&splitter->to);
}

static loop_ref has_thin_borders(struct loops *to, const struct interior *interior, loop_ref lanes)
{
    loop_ref most = ot_loops_index(to, THICKEST_SCALAR_BORDER);
    loop_ref before = COMPUTE(to, SUB, interior->low, interior->begin);
    loop_ref after = COMPUTE(to, SUB, interior->end, interior->high);
    loop_ref are_thin = COMPUTE(to, LE, EMIT(to, MAX, OPERANDS(before, after)), most);
    loop_ref holds_a_vector =
        COMPUTE(to, LE, lanes, COMPUTE(to, SUB, interior->high, interior->low));
    return COMPUTE(to, AND, COMPUTE(to, AND, are_thin, holds_a_vector), interior->exists);
}

static void set_operand(struct loops *to, loop_ref at, int position, loop_ref operand)
{
    to->instructions.items[at].is.operands[position] = to->failed ? 0 : operand;
}

/* The interior runs before the second border, and its bounds are known once its body is copied. */
static void split_loop(struct splitter *splitter, loop_ref loop, const struct operation *copy,
                       bool follows_indices)
{
    struct loops *to = &splitter->to;
    loop_ref begin = copy->operands[0], end = copy->operands[1], aligned = copy->operands[3];
    loop_ref step = copy->operands[2];
    int64_t lanes = operation_at(to, step)->constant.whole;
    bool overlaps = follows_indices && lanes > THICKEST_SCALAR_BORDER &&
                    ot_is_same_by_lanes(splitter->from, loop);
    loop_ref zero = ot_loops_index(to, 0), two = ot_loops_index(to, 2);
    loop_ref whole = ot_loops_index(to, -lanes), yes = ot_loops_constant(to, OPTRACE_BOOL, 1);
    loop_ref is_second = yes;
    struct interior interior = {.begin = begin, .end = end, .low = begin, .high = end};
    interior.middle = COMPUTE(to, DIV, COMPUTE(to, ADD, begin, end), two);
    interior.exists = yes;
    interior.outer_depth = to->instructions.items[to->block].depth;
    interior.follows_indices = follows_indices;
    bool has_two_borders = follows_indices || aligned != begin;
    if (has_two_borders)
        is_second = COMPUTE(to, LT, zero, ot_loops_open_for(to, FOR_ROLLED, zero, two, 1));

    loop_ref inner = ot_loops_open_for(to, FOR_ROLLED, begin, end, lanes), not_before = inner;
    interior.position = inner;
    /* Their second operands, like the loop's bounds, are filled in below. */
    if (overlaps) {
        not_before = EMIT(to, MAX, OPERANDS(inner, inner));
        interior.position = EMIT(to, MIN, OPERANDS(not_before, not_before));
    }
    splitter->interior = &interior;
    copy_body(splitter, loop, interior.position, end);
    splitter->interior = NULL;
    loop_ref low = follows_indices ? EMIT(to, MAX, OPERANDS(interior.low, aligned)) : aligned;
    loop_ref first =
        COMPUTE(to, SUB, aligned, COMPUTE(to, AND, COMPUTE(to, SUB, aligned, low), whole));
    first = has_two_borders ? EMIT(to, MIN, OPERANDS(first, end)) : first;
    loop_ref length = COMPUTE(to, SUB, interior.high, first);
    length = follows_indices ? EMIT(to, MAX, OPERANDS(length, zero)) : length;
    length = COMPUTE(to, SELECT, interior.exists, COMPUTE(to, AND, length, whole), zero);
    loop_ref last = COMPUTE(to, ADD, first, length), start = first, stop = last;
    loop_ref is_thin = overlaps ? has_thin_borders(to, &interior, step) : COMPUTE(to, NOT, yes);
    if (overlaps) {
        loop_ref is_late = COMPUTE(to, AND, is_thin, COMPUTE(to, LT, interior.low, first));
        start = COMPUTE(to, SELECT, is_late, COMPUTE(to, SUB, first, step), first);
        stop = COMPUTE(to, SELECT, is_thin, interior.high, last);
        set_operand(to, not_before, 1, interior.low);
        set_operand(to, interior.position, 1, COMPUTE(to, SUB, interior.high, step));
    }
    set_operand(to, inner, 0, start);
    set_operand(to, inner, 3, start);
    set_operand(to, inner, 1, COMPUTE(to, SELECT, is_second, stop, start));
    to->instructions.items[inner].is.constant = copy->constant;
    ot_loops_close(to);

    if (has_two_borders)
        copy_border(splitter, loop, &interior, is_second, (loop_ref[]){first, last},
                    COMPUTE(to, NOT, is_thin), lanes);
    else
        copy_remainder(splitter, loop, last, end);
    if (overlaps)
        copy_border(splitter, loop, &interior, is_second, (loop_ref[]){interior.low, interior.high},
                    is_thin, 1);
    if (has_two_borders)
        ot_loops_close(to);
    splitter->split = 0;
}

static void copy_instruction(struct splitter *splitter, loop_ref at)
{
    const struct loops *from = splitter->from;
    const struct operation *old = operation_at(from, at);
    struct operation copy = *old;
    for (uint32_t k = 0; k < copy.operand_count; k++)
        copy.operands[k] = splitter->copies[copy.operands[k]];
    loop_ref result = 0;
    if (splitter->takes_one_lane) {
        splitter->copies[at] = ot_add_first_lane(&splitter->to, copy);
        return;
    }
    if (copy.op == LOOP_FOR && copy.code == FOR_VECTORS) {
        bool follows_indices = contains(from, at, LOOP_RAMP) &&
                               (contains(from, at, LOOP_LIKELY) || contains(from, at, LOOP_GATHER));
        if (follows_indices || contains(from, at, LOOP_LANE_COUNT)) {
            split_loop(splitter, at, &copy, follows_indices);
            return;
        }
        copy.code = FOR_ROLLED;
    } else if (copy.op == LOOP_LANE_COUNT && old->operands[0] == splitter->split) {
        copy.operands[1] = splitter->end;
        result = splitter->interior ? ot_loops_index(&splitter->to, copy.code) : 0;
    } else if (splitter->interior && splitter->interior->follows_indices) {
        result = settle(splitter, &copy);
    }
    /* These have as many lanes as their operands, which may be fewer now. */
    if ((copy.op >= LOOP_APPLY && copy.op <= LOOP_LIKELY) || copy.op == LOOP_FAULT ||
        copy.op == LOOP_PREFETCH)
        copy.lanes = 0;
    splitter->copies[at] = result ? result : ot_loops_add(&splitter->to, &copy);
    if (copy.op == LOOP_FOR || copy.op == LOOP_IF) {
        copy_block(splitter, at);
        ot_loops_close(&splitter->to);
    }
}

static void copy_block(struct splitter *splitter, loop_ref block)
{
    const struct instruction *all = splitter->from->instructions.items;
    for (loop_ref at = all[block].first; at; at = all[at].next)
        copy_instruction(splitter, at);
}

bool ot_split_borders(struct loops *loops)
{
    struct splitter splitter = {.from = loops};
    bool ok = ot_loops_init(&splitter.to) &&
              (splitter.copies = ot_alloc_zeroed(loops->instructions.count, sizeof(loop_ref)));
    if (ok)
        copy_block(&splitter, 0);
    ARRAY_MOVE(splitter.to.parameters, loops->parameters);
    ot_loops_release(loops);
    *loops = splitter.to;
    ot_free(splitter.copies);
    return ok && !loops->failed;
}
