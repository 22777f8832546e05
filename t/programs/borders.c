/* Indices that follow the position agree with plain C, wherever their borders lie. Shifts and
 * bounds are inputs, so one kernel meets them all.
 *
 * Usage: borders.test [quick] */
#include <inttypes.h>

#include "programs/check.h"
#include "support/random.h"
#include "support/tap.h"

enum { ROWS = 2, LONGEST = 150, OUTSIDE = -1 };

enum border { PADDED, CLAMPED, PERIODIC, TRUNCATED, MIRRORED, ONE_MOVED, BORDERS };

static const char *const names[] = {"padded", "clamped",  "periodic",
                                    "fmod",   "mirrored", "one moved"};

static optrace_expr index_formula(enum border border, optrace_expr at, optrace_expr bound)
{
    optrace_expr zero = optrace_expr_const_int(0);
    switch (border) {
    case CLAMPED:
        return optrace_expr_clamp(at, zero, bound);
    case PERIODIC:
        return optrace_expr_remainder(at, bound);
    case TRUNCATED:
        return optrace_expr_fmod(at, bound);
    case MIRRORED:
        return optrace_expr_where(optrace_expr_le(bound, at), optrace_expr_sub(bound, at), at);
    case ONE_MOVED:
        return optrace_expr_where(optrace_expr_eq(at, bound), zero,
                                  optrace_expr_where(optrace_expr_gt(at, bound), at, bound));
    default:
        return at;
    }
}

static int64_t index_in_c(enum border border, int64_t at, int64_t bound)
{
    int64_t rest = bound == 0 || bound == -1 ? 0 : at % bound, positive = at > 0 ? at : 0;
    switch (border) {
    case CLAMPED:
        return positive < bound ? positive : bound;
    case PERIODIC:
        return rest && (rest < 0) != (bound < 0) ? rest + bound : rest;
    case TRUNCATED:
        return rest;
    case MIRRORED:
        return bound <= at ? (int64_t)((uint64_t)bound - (uint64_t)at) : at;
    case ONE_MOVED:
        return at == bound ? 0 : at > bound ? at : bound;
    default:
        return at;
    }
}

/* The inputs are the tensor, the shift and the bound. */
static void formula(const optrace_expr *in, optrace_expr *out, const void *config)
{
    optrace_expr at = optrace_expr_add(optrace_expr_index(1), in[1]);
    at = index_formula(*(const enum border *)config, at, in[2]);
    optrace_expr inside =
        optrace_expr_logical_and(optrace_expr_ge(at, optrace_expr_const_int(0)),
                                 optrace_expr_lt(at, optrace_expr_size(in[0], 1)));
    out[0] = optrace_expr_load_masked(in[0], 2, (optrace_expr[]){optrace_expr_index(0), at}, inside,
                                      optrace_expr_const(OUTSIDE));
}

static int64_t draw(uint64_t *state, int64_t length)
{
    static const int64_t extremes[] = {INT64_MIN,        INT64_MIN + 70, -(INT64_C(1) << 60) - 1,
                                       INT64_C(1) << 62, INT64_MAX - 70, INT64_MAX};
    switch (random_between(state, 0, 7)) {
    case 0:
        return extremes[random_between(state, 0, COUNT(extremes) - 1)];
    case 1:
    case 2:
        return random_between(state, -2, 2);
    case 3:
    case 4:
        return length + random_between(state, -2, 1);
    default:
        return random_between(state, -length, 2 * length);
    }
}

static bool agrees(enum border border, uint64_t *state)
{
    int64_t length = random_between(state, 65, LONGEST);
    int64_t shift = draw(state, length), bound = draw(state, length);
    float values[ROWS * LONGEST];
    for (int i = 0; i < ROWS * length; i++)
        values[i] = (float)i;
    size_t bytes = (size_t)(ROWS * length) * sizeof *values;
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor x = optrace_empty(OPTRACE_F32, 2, (int64_t[]){ROWS, length}), y = {0};
    optrace_write(x, values, bytes);
    optrace_tensor inputs[] = {x, optrace_scalar_int(shift), optrace_scalar_int(bound)};
    optrace_pointwise(formula, COUNT(inputs), inputs, 1, &y, &border);
    optrace_read(y, values, bytes);
    optrace_exit(arena);
    for (int i = 0; i < ROWS * length; i++) {
        int64_t at = index_in_c(border, (int64_t)((uint64_t)(i % length) + (uint64_t)shift), bound);
        int64_t wanted = at >= 0 && at < length ? i - (i % length) + at : OUTSIDE;
        if (!optrace_error() && values[i] == (float)wanted)
            continue;
        tap_note("length %" PRId64 ", shift %" PRId64 ", bound %" PRId64
                 ": element %d is %g, not %" PRId64,
                 length, shift, bound, i, values[i], wanted);
        return false;
    }
    return true;
}

int main(int argc, char **argv)
{
    (void)argv;
    keep_no_kernels();
    if (!have_device())
        return 0;
    uint64_t state = 1;
    for (int border = 0; border < BORDERS; border++) {
        bool right = true;
        for (int round = 0; right && round < (argc > 1 ? 20 : 400); round++)
            right = agrees((enum border)border, &state);
        tap_ok(right, "%s indices", names[border]);
    }
    return tap_done();
}
