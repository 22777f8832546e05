/* Seeded sequences of calls, with changing sizes, strides, aliases, scopes and streams. Each call
 * is made through a compiled function, and on a second set of tensors by running its body op by op.
 * Values are small whole numbers, so the two must agree exactly. */
#include "functions/support.h"
#include "support/random.h"

#include <string.h>

enum {
    POOL = 3,
    POOL_ELEMENTS = 512,
    STREAMS = 3,
    CALLS = 120,
    SIGNATURES = 6,
    STEPS = 4,
    MAX_RESULT = 128
};
enum { A, B, FACTOR, COUNT, SIDE, INPUTS };
enum step {
    SCALE,
    SUBTRACT_ROW_SUM,
    HEAD,
    STORE,
    ON_SIDE,
    BY_STATE,
    BY_LENGTH,
    FLATTEN,
    STEP_KINDS
};

struct world {
    optrace_tensor pool[POOL];
    optrace_stream streams[STREAMS];
};

struct view {
    int tensor, start, stride;
};

struct call {
    int rows, columns, count, side, current, state;
    struct view views[2];
    bool is_traced, is_inference;
};

static optrace_tensor take_step(enum step step, optrace_tensor y, const optrace_value *in)
{
    optrace_sym rows = optrace_size_sym(y, 0), zero = optrace_sym_const(0);
    optrace_tensor factor = in[FACTOR].tensor;
    switch (step) {
    case SCALE:
        return optrace_mul(y, optrace_sub(factor, optrace_scalar(1)));
    case SUBTRACT_ROW_SUM:
        return optrace_sub(y, optrace_sum(y, 1));
    case HEAD:
        return optrace_narrow_sym(y, 0, zero, optrace_sym_min(rows, in[COUNT].sym));
    case STORE:
        optrace_copy(optrace_narrow_sym(in[B].tensor, 0, zero, rows),
                     optrace_fmod(y, optrace_scalar(5)));
        return y;
    case ON_SIDE: {
        optrace_scope parallel = optrace_enter_parallel();
        optrace_fork(CURRENT, in[SIDE].stream);
        y = optrace_add(y, factor);
        optrace_exit(parallel);
        return y;
    }
    case BY_STATE:
        return optrace_state("phase") ? optrace_add(y, optrace_scalar_sym(rows)) : y;
    case BY_LENGTH:
        return optrace_sym_lt(rows, in[COUNT].sym) ? optrace_add(y, factor) : y;
    default:
        return optrace_reshape_sym(optrace_flatten(y), 2,
                                   (optrace_sym[]){rows, optrace_size_sym(y, 1)});
    }
}

static void body(const optrace_value *in, optrace_value *out, const void *config)
{
    const enum step *steps = config;
    optrace_tensor y = steps[0] % 2 ? optrace_add(in[A].tensor, in[B].tensor) : in[A].tensor;
    for (int i = 0; i < STEPS; i++)
        y = take_step(steps[i], y, in);
    out[0].tensor = optrace_alias(y);
}

static struct call random_call(uint64_t *seed)
{
    static const int rows[] = {0, 1, 2, 3, 5, 6};
    struct call call = {.rows = rows[random_between(seed, 0, 5)], .columns = 16};
    call.count = (int)random_between(seed, 0, 6);
    call.side = (int)random_between(seed, 0, STREAMS - 1);
    call.current = (int)random_between(seed, 0, STREAMS - 1);
    call.state = (int)random_between(seed, 0, 1);
    for (int i = 0; i < 2; i++) {
        call.views[i].tensor = (int)random_between(seed, 0, POOL - 1);
        call.views[i].start = (int)random_between(seed, 0, 20);
        call.views[i].stride = random_between(seed, 0, 2) ? 16 : 32;
    }
    call.is_traced = !random_between(seed, 0, 4);
    call.is_inference = !random_between(seed, 0, 4);
    return call;
}

struct observed {
    int64_t rows, versions[POOL];
    float result[MAX_RESULT], pool[POOL][POOL_ELEMENTS];
};

/* With a null function it runs the body itself. */
static void make_call(const struct world *world, const struct call *call, int shift, double factor,
                      optrace_function f, const enum step *steps, struct observed *observed)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_fork(CURRENT, world->streams[(call->current + shift) % STREAMS]);
    optrace_value in[INPUTS] = {[FACTOR] = NUMBER(factor),
                                [COUNT] = SIZE(call->count),
                                [SIDE] = STREAM(world->streams[(call->side + shift) % STREAMS])},
                  out;
    for (int i = 0; i < 2; i++) {
        struct view view = call->views[i];
        optrace_tensor flat = optrace_narrow(world->pool[(view.tensor + shift) % POOL], 0,
                                             view.start + shift, (int64_t)call->rows * view.stride);
        in[i].tensor = optrace_narrow(optrace_reshape(flat, SHAPE(call->rows, view.stride)), 1, 0,
                                      call->columns);
    }
    optrace_scope scopes[] = {
        optrace_enter_state("phase", call->state),
        call->is_inference ? optrace_enter_inference(true) : optrace_enter_null(),
        f.id && call->is_traced ? optrace_enter_trace("around") : optrace_enter_arena()};
    if (f.id)
        optrace_call(f, in, &out, steps, STEPS * sizeof *steps);
    else
        body(in, &out, steps);
    optrace_keep(out.tensor);
    for (int i = LIST_LENGTH(scopes); i-- > 0;)
        optrace_exit(scopes[i]);
    memset(observed, 0, sizeof *observed);
    observed->rows = optrace_size(out.tensor, 0);
    for (int64_t row = 0; row < observed->rows; row++)
        optrace_read(optrace_select(out.tensor, 0, row), observed->result + row * call->columns,
                     (size_t)call->columns * sizeof(float));
    for (int i = 0; i < POOL; i++) {
        observed->versions[i] = optrace_version_counter(world->pool[i]);
        optrace_read(world->pool[i], observed->pool[i], sizeof observed->pool[i]);
    }
    optrace_exit(arena);
}

static struct world make_world(uint64_t seed)
{
    struct world world;
    for (int i = 0; i < POOL; i++) {
        float values[POOL_ELEMENTS];
        for (int k = 0; k < POOL_ELEMENTS; k++)
            values[k] = (float)random_between(&seed, -4, 4);
        world.pool[i] = optrace_empty(OPTRACE_F32, SHAPE(POOL_ELEMENTS));
        optrace_write(world.pool[i], values, sizeof values);
    }
    for (int i = 0; i < STREAMS; i++)
        world.streams[i] = optrace_new_stream();
    optrace_device_synchronize();
    return world;
}

static bool agree(const struct observed *a, const struct observed *b)
{
    bool is_same = a->rows == b->rows && memcmp(a->versions, b->versions, sizeof a->versions) == 0;
    for (int i = 0; i < MAX_RESULT; i++)
        is_same &= a->result[i] == b->result[i];
    for (int i = 0; i < POOL * POOL_ELEMENTS; i++)
        is_same &= a->pool[i / POOL_ELEMENTS][i % POOL_ELEMENTS] ==
                   b->pool[i / POOL_ELEMENTS][i % POOL_ELEMENTS];
    return is_same;
}

/* A few signatures come back again and again, on other tensors, offsets, streams and scalars. */
static bool run_sequence(uint64_t seed, bool skips_body)
{
    optrace_scope arena = optrace_enter_arena();
    struct world compiled = make_world(seed), eager = make_world(seed);
    optrace_function f = optrace_compile("random", body, INPUTS, 1);
    optrace_set_skip_body(f, skips_body);
    enum step steps[STEPS];
    struct call calls[SIGNATURES];
    for (int i = 0; i < STEPS; i++)
        steps[i] = (enum step)random_between(&seed, 0, STEP_KINDS - 1);
    for (int i = 0; i < SIGNATURES; i++)
        calls[i] = random_call(&seed);
    bool is_right = true;
    for (int i = 0; i < CALLS && is_right; i++) {
        const struct call *call = &calls[random_between(&seed, 0, SIGNATURES - 1)];
        int shift = (int)random_between(&seed, 0, 40);
        double factor = (double)random_between(&seed, -2, 3);
        static struct observed got, wanted;
        make_call(&compiled, call, shift, factor, f, steps, &got);
        make_call(&eager, call, shift, factor, (optrace_function){0}, steps, &wanted);
        is_right = !optrace_error() && agree(&got, &wanted);
        if (!is_right)
            tap_note("call %d differs", i);
    }
    optrace_free_function(f);
    optrace_exit(arena);
    return is_right;
}

/* Takes the first seed and the number of sequences. */
int main(int argc, char **argv)
{
    start_without_verifying();
    optrace_define_state("phase", 0, NULL, NULL);
    optrace_scope strict = optrace_enter_race_policy(OPTRACE_RACES_ERROR);
    uint64_t first = argc > 2 ? strtoull(argv[1], NULL, 10) : 1;
    uint64_t count = argc > 2 ? strtoull(argv[2], NULL, 10) : 6;
    for (uint64_t seed = first; seed < first + count; seed++)
        expect(run_sequence(seed, true) && run_sequence(seed, false),
               "sequence %d agrees between compiled and eager, with and without skipping",
               (int)seed);
    optrace_exit(strict);
    return tap_done();
}
