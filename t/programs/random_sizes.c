/* Seeded random programs on matrices, each run at many sizes, agree with the reference. A seed
 * makes the same calls at every size, so most sizes run as instances of plans that were made for
 * others.
 *
 * Usage: random_sizes.test [FIRST_SEED COUNT] */
#include <inttypes.h>
#include <stdlib.h>

#include "programs/check.h"
#include "programs/generator.h"
#include "programs/shape_ops.h"
#include "support/random.h"
#include "support/tap.h"

extern int ot_provisional_runs; /* its header clashes with those of the reference */

enum { MOVES = 7, POOL = 2 + MOVES, CAPACITY = 300 };

/* After sizes that are drawn at random come these, which are equal, cease to be, and reach 0 and 1.
 */
enum { DRAWN_SIZES = 30 };
static const int64_t last_sizes[][2] = {{48, 48}, {49, 47}, {299, 6}, {5, 257},
                                        {4, 4},   {3, 2},   {1, 5},   {0, 5}};

struct maker {
    struct program *program;
    uint64_t state;
    int64_t m;
    int pool[POOL], count;
};

static int draw(struct maker *maker, int count)
{
    return (int)random_between(&maker->state, 0, count - 1);
}

static int64_t length_of(const struct maker *maker, int t, int axis)
{
    return maker->program->results[t].shape.sizes[axis];
}

static int matrix(struct maker *maker, int64_t rows, int64_t columns)
{
    return emit_input(maker->program, OPTRACE_F32, SHAPE(rows, columns),
                      (struct data){DATA_SMALL, 0});
}

static int recent(struct maker *maker)
{
    return maker->pool[draw(maker, 2) ? maker->count - 1 : draw(maker, maker->count)];
}

/* Takes the start, the middle or the end of the axis. */
static int crop(struct maker *maker, int t, int axis, int64_t length)
{
    int64_t start = (length_of(maker, t, axis) - length) * draw(maker, 3) / 2;
    return EMIT1(maker->program, narrow, t, axis, start, length);
}

static void crop_both(struct maker *maker, int *a, int *b, int axis)
{
    int64_t first = length_of(maker, *a, axis), second = length_of(maker, *b, axis);
    *a = crop(maker, *a, axis, first < second ? first : second);
    *b = crop(maker, *b, axis, first < second ? first : second);
}

static int random_part(struct maker *maker, int t)
{
    int axis = draw(maker, 2);
    int64_t length = length_of(maker, t, axis), rows = length_of(maker, t, 0);
    switch (draw(maker, 8)) {
    case 0:
        return EMIT1(maker->program, transpose, t, 0, 1);
    case 1:
        return crop(maker, t, axis, length - (length > 0));
    case 2:
        return crop(maker, t, axis, length / 2);
    case 3:
        return EMIT1(maker->program, slice, t, axis, draw(maker, 2), INT64_MAX, 2);
    case 4:
        return emit_shaped(maker->program, DO_reshape, t, SHAPE(length_of(maker, t, 1), rows));
    default:
        return t;
    }
}

/* One part of a tensor gets another's values. The two may overlap at some sizes and not at others.
 */
static int write_in_place(struct maker *maker, int t)
{
    int from = random_part(maker, draw(maker, 2) ? t : recent(maker)), to = random_part(maker, t);
    crop_both(maker, &from, &to, 0);
    crop_both(maker, &from, &to, 1);
    EMIT2(maker->program, copy, to, emit_pointwise(maker->program, REF_neg, from, 0, 0), 0);
    return t;
}

/* The shift and the padding follow the sizes. Windows of 3 are summed wherever one fits. */
static int move_elements(struct maker *maker, int t, int axis, int choice)
{
    struct program *program = maker->program;
    t = EMIT_SHAPE(program, REF_roll, t, choice ? choice : maker->m, axis);
    t = EMIT_SHAPE(program, REF_flip, t, choice % 2);
    t = EMIT_SHAPE(program, REF_pad, t, axis, 1 + (choice / 2 * maker->m), 2);
    int sums = emit_reduce(program, REF_sum, EMIT_SHAPE(program, REF_unfold, t, axis, 3, 2), 2, 0);
    return EMIT1(program, squeeze, sums, 2);
}

static int make_move(struct maker *maker)
{
    static const enum ref_reduction reductions[] = {REF_sum, REF_amax, REF_softmax, REF_mean};
    struct program *program = maker->program;
    int a = random_part(maker, recent(maker)), b = random_part(maker, recent(maker));
    int axis = draw(maker, 2), choice = draw(maker, COUNT(reductions));
    switch (draw(maker, 10)) {
    case 9:
        return move_elements(maker, a, axis, choice);
    case 0:
    case 1:
        b = emit_reduce(program, reductions[choice], a, axis, 0);
        return b < 0 ? a : emit_pointwise(program, REF_sub, a, b, 0);
    case 2:
        return EMIT2(program, matmul, a,
                     matrix(maker, length_of(maker, a, 1), choice ? maker->m : 1), 0);
    case 3:
        crop_both(maker, &a, &b, 1 - axis);
        return EMIT2(program, cat, a, b, axis);
    case 4: {
        int64_t length = length_of(maker, a, axis);
        b = emit_input(program, OPTRACE_I32, SHAPE(length ? maker->m : 0),
                       (struct data){DATA_INDEX, (double)length});
        return EMIT2(program, index_select, a, b, axis);
    }
    case 5:
    case 6:
        return write_in_place(maker, a);
    default:
        crop_both(maker, &a, &b, 0);
        crop_both(maker, &a, &b, 1);
        return emit_pointwise(program, choice ? REF_add : REF_maximum, a, b, 0);
    }
}

/* Of four seeds, one has several streams and the waits that they need, and one has no waits. */
static struct program *make_program(uint64_t seed, int64_t n, int64_t m)
{
    struct maker maker = {new_program(seed), seed, m, .count = 2};
    struct program *program = maker.program;
    int own = maker.pool[0] = matrix(&maker, n, m), cache = matrix(&maker, CAPACITY, m);
    emit(program, (struct statement){.kind = DO_enter_trace});
    maker.pool[1] = EMIT1(program, narrow, cache, 0, 0, n);
    for (; maker.count < POOL; maker.count++) {
        program->stream = seed % 2 ? 0 : draw(&maker, STREAMS);
        maker.pool[maker.count] = make_move(&maker);
        if (draw(&maker, 4) == 0 || maker.count == POOL - 1)
            emit_keep(program, maker.pool[maker.count]);
    }
    emit_keep(program, own);
    emit_keep(program, cache);
    return seed % 4 ? program : add_waits(program);
}

static bool agrees_at(uint64_t seed, const int64_t *size, struct tally *tally)
{
    struct program *program = make_program(seed, size[0], size[1]);
    bool agrees = check_program(program, RUN_TRACED, tally);
    /* With no provisional runs, a second one gets the plan of a range. */
    if (ot_provisional_runs == 0)
        agrees = agrees && check_program(program, RUN_TRACED, tally);
    if (!agrees)
        tap_note("at %" PRId64 " and %" PRId64 ":", size[0], size[1]);
    for (int i = 0; !agrees && i < program->count; i++)
        print_statement(program, i);
    free_program(program);
    return agrees;
}

int main(int argc, char **argv)
{
    uint64_t first = argc == 3 ? strtoull(argv[1], NULL, 10) : 2;
    uint64_t count = argc == 3 ? strtoull(argv[2], NULL, 10) : 3;
    keep_no_kernels();
    if (!have_device())
        return 0;
    struct tally tally = {0};
    for (uint64_t seed = first; seed - first < count; seed++) {
        ot_provisional_runs = seed % 3 ? 10 : 0;
        int64_t plans = optrace_counter("plans"), built = optrace_counter("kernels_built");
        bool agrees = true;
        uint64_t state = seed;
        for (int i = 0; agrees && i < DRAWN_SIZES; i++)
            agrees = agrees_at(
                seed, (int64_t[]){random_between(&state, 8, 70), random_between(&state, 8, 70)},
                &tally);
        for (int i = 0; agrees && i < COUNT(last_sizes); i++)
            agrees = agrees_at(seed, last_sizes[i], &tally);
        tap_ok(agrees, "seed %" PRIu64 ": %d sizes in %" PRId64 " plans and %" PRId64 " kernels",
               seed, DRAWN_SIZES + COUNT(last_sizes), optrace_counter("plans") - plans,
               optrace_counter("kernels_built") - built);
    }
    tap_ok(tally.tight * 10 > tally.compared * 8, "the reference bounds most elements tightly");
    return tap_done();
}
