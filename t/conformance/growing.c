/* Loops whose sizes grow: few plans, no wait for the compiler, and the values of plain C. */
#include "functions/support.h"
#include "runtime/runtime.h"

#include <math.h>
#include <string.h>

enum { WIDTH = 16, LENGTHS = 1000, LAYERS = 2, FIRST_CALLS = 4, MAX_PARTS = 150 };

static float rows[LENGTHS][WIDTH];

/* Attention of the latest row to all rows so far, once for each layer. */
static void attend_by_hand(int length, double *x)
{
    for (int i = 0; i < WIDTH; i++)
        x[i] = rows[length - 1][i];
    for (int layer = 0; layer < LAYERS; layer++) {
        double mix[WIDTH] = {0}, total = 0;
        for (int row = 0; row < length; row++) {
            double score = 0;
            for (int i = 0; i < WIDTH; i++)
                score += x[i] * rows[row][i];
            total += exp(score);
            for (int i = 0; i < WIDTH; i++)
                mix[i] += exp(score) * rows[row][i];
        }
        for (int i = 0; i < WIDTH; i++)
            x[i] += mix[i] / total;
    }
}

static optrace_tensor attend(optrace_tensor x, optrace_tensor cache)
{
    for (int layer = 0; layer < LAYERS; layer++) {
        optrace_tensor scores = optrace_matmul(x, optrace_transpose(cache, 0, 1));
        x = optrace_add(x, optrace_matmul(optrace_softmax(scores, -1), cache));
    }
    return x;
}

/* in: a row, the cache, and the rows in that; out: the result, and the cache */
static void narrowing_step(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    optrace_sym one = optrace_sym_const(1), length = optrace_sym_add(in[2].sym, one);
    optrace_copy(optrace_narrow_sym(in[1].tensor, 0, in[2].sym, one), in[0].tensor);
    out[0].tensor =
        attend(in[0].tensor, optrace_narrow_sym(in[1].tensor, 0, optrace_sym_const(0), length));
    out[1].tensor = optrace_narrow(in[1].tensor, 0, 0, LENGTHS);
}

static void joining_step(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    out[1].tensor = optrace_cat(2, (optrace_tensor[]){in[1].tensor, in[0].tensor}, 0);
    out[0].tensor = attend(in[0].tensor, out[1].tensor);
}

enum form { IN_TRACE, IN_FUNCTION, SKIPPING, EAGER };

static void take_step(enum form form, optrace_function f, optrace_body *step,
                      const optrace_value *in, optrace_value *out)
{
    if (form == IN_FUNCTION || form == SKIPPING) {
        optrace_call(f, in, out, NULL, 0);
        return;
    }
    optrace_scope scope = form == EAGER ? optrace_enter_arena() : optrace_enter_trace("step");
    step(in, out, NULL);
    optrace_keep(out[0].tensor);
    optrace_keep(out[1].tensor);
    optrace_exit(scope);
}

static bool is_attention(optrace_tensor t, int length)
{
    float got[WIDTH];
    double wanted[WIDTH];
    bool is_right = optrace_read(t, got, sizeof got) == OPTRACE_OK;
    attend_by_hand(length, wanted);
    for (int i = 0; i < WIDTH; i++)
        is_right = is_right && fabs(got[i] - wanted[i]) < 1e-4;
    return is_right;
}

static void test_cache(enum form form, optrace_body *step)
{
    static const char *const forms[] = {"a trace", "a function", "a skipping function",
                                        "eager calls"};
    optrace_scope arena = optrace_enter_arena();
    optrace_function f = optrace_compile("step", step, 3, 2);
    optrace_set_skip_body(f, form == SKIPPING);
    optrace_value in[] = {
        TENSOR(optrace_empty(OPTRACE_F32, SHAPE(1, WIDTH))),
        TENSOR(optrace_empty(OPTRACE_F32, SHAPE(step == joining_step ? 0 : LENGTHS, WIDTH))),
        {{0}}};
    struct counts before = counts_now();
    int64_t plans = optrace_counter("plans"), built_early = 0;
    bool is_right = true;
    for (int length = 1; length <= LENGTHS; length++) {
        optrace_value out[2];
        optrace_write(in[0].tensor, rows[length - 1], sizeof *rows);
        in[2] = SIZE(length - 1);
        take_step(form, f, step, in, out);
        is_right &= is_attention(out[0].tensor, length);
        optrace_free(out[0].tensor);
        optrace_free(in[1].tensor);
        in[1] = out[1];
        built_early = length == FIRST_CALLS ? counts_since(before).built : built_early;
    }
    struct counts used = counts_since(before);
    plans = optrace_counter("plans") - plans;
    expect(is_right && plans <= 16 && (used.traces || !plans) &&
               used.traces + used.hits == (form == EAGER ? 0 : LENGTHS),
           "a cache that is %s in %s: %d lengths take %d plans",
           step == joining_step ? "joined" : "narrowed", forms[form], LENGTHS, (int)plans);
    /* Elsewhere another thread builds better ones. */
    if (ot_default_runtime.device->target.builds_alone)
        expect(used.built == built_early, "and no kernel is built after the first %d calls",
               FIRST_CALLS);
    optrace_free_function(f);
    optrace_exit(arena);
}

/* The plan splits its reductions into pieces, and must serve lengths shorter than a piece too. */
static void test_split_reductions(void)
{
    enum { LONGEST = 300000 };
    static const int lengths[] = {LONGEST - 1, LONGEST, 2,     3,     64,
                                  16384,       16385,   32768, 32769, 100001};
    static int32_t values[LONGEST];
    for (int i = 0; i < LONGEST; i++)
        values[i] = i % 1000 + i / 7;
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor all = optrace_empty(OPTRACE_I32, SHAPE(LONGEST));
    optrace_write(all, values, sizeof values);
    int64_t plans = optrace_counter("plans");
    bool is_right = true;
    for (int i = 0; i < LIST_LENGTH(lengths); i++) {
        optrace_scope trace = optrace_enter_trace("long");
        optrace_tensor part = optrace_narrow(all, 0, 0, lengths[i]);
        optrace_tensor both =
            optrace_keep(optrace_add(optrace_sum(part, 0), optrace_argmax(part, 0)));
        optrace_exit(trace);
        int64_t got = 0, sum = 0, best = 0;
        for (int at = 0; at < lengths[i]; at++) {
            sum += values[at];
            best = values[at] > values[best] ? at : best;
        }
        is_right &= optrace_read(both, &got, sizeof got) == OPTRACE_OK && got == sum + best;
    }
    plans = optrace_counter("plans") - plans;
    expect(is_right && plans <= 4, "a sum and a search of 2 to %d terms take %d plans", LONGEST,
           (int)plans);
    optrace_exit(arena);
}

/* The count of pairs in a row is no extent of any tensor, so a plan's range may let it reach 1. */
static void test_rows_of_pairs(void)
{
    enum { ROWS = 200001, MAX_PAIRS = 7 };
    static const int64_t counts[] = {MAX_PAIRS, 3, 1, 2};
    static float values[ROWS * MAX_PAIRS * 2], got[ROWS * MAX_PAIRS * 2];
    for (int i = 0; i < LIST_LENGTH(values); i++)
        values[i] = (float)i;
    bool is_right = true;
    for (int i = 0; i < LIST_LENGTH(counts); i++) {
        int64_t width = 2 * counts[i], pairs = ROWS * counts[i];
        size_t bytes = 2 * (size_t)pairs * sizeof *values;
        optrace_scope arena = optrace_enter_arena();
        optrace_tensor x = optrace_empty(OPTRACE_F32, SHAPE(ROWS, width));
        optrace_tensor bias = optrace_empty(OPTRACE_F32, SHAPE(width));
        optrace_write(x, values, bytes);
        optrace_write(bias, values, bytes / ROWS);
        optrace_scope trace = optrace_enter_trace("pairs");
        optrace_tensor sums = optrace_reshape(optrace_add(x, bias), SHAPE(pairs, 2));
        optrace_tensor halves = optrace_keep(optrace_contiguous(optrace_transpose(sums, 0, 1)));
        optrace_exit(trace);
        is_right &= optrace_read(halves, got, bytes) == OPTRACE_OK;
        for (int64_t at = 0; at < 2 * pairs; at++)
            is_right &= got[at % 2 * pairs + at / 2] == values[at] + values[at % width];
        optrace_exit(arena);
    }
    expect(is_right, "rows that shrink to one pair are taken apart");
}

/* The parts' lengths are `length` and the `spread` - 1 after it, in turn. */
static void test_cat_of_list(bool is_traced, int length, int spread)
{
    static float got[MAX_PARTS * WIDTH * 2];
    const float *data = rows[0];
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor parts[MAX_PARTS];
    struct counts before = counts_now();
    bool is_right = true;
    for (int count = 1, total = 0; count <= MAX_PARTS; count++) {
        int own = length + count % spread;
        parts[count - 1] = optrace_empty(OPTRACE_F32, SHAPE(own));
        optrace_write(parts[count - 1], data + total, (size_t)own * sizeof *data);
        total += own;
        optrace_scope scope = is_traced ? optrace_enter_trace("cat") : optrace_enter_arena();
        optrace_tensor all = optrace_keep(optrace_cat(count, parts, 0));
        optrace_exit(scope);
        is_right &= optrace_read(all, got, (size_t)total * sizeof *got) == OPTRACE_OK &&
                    memcmp(got, data, (size_t)total * sizeof *got) == 0;
        optrace_free(all);
    }
    int built = (int)counts_since(before).built;
    expect(is_right && built <= 8, "a list of %s parts that grows to %d is joined %s by %d kernels",
           spread > 1 ? "unequal" : "equal", MAX_PARTS, is_traced ? "in a trace" : "eagerly",
           built);
    optrace_exit(arena);
}

static int64_t plans_for_window(optrace_tensor table, int64_t side, int64_t step, bool transposes)
{
    int64_t before = optrace_counter("plans");
    optrace_tensor every = optrace_select(optrace_reshape(table, SHAPE(64, -1, step)), 2, 0);
    optrace_tensor window = optrace_narrow(optrace_narrow(every, 0, 0, side), 1, 0, side);
    optrace_scope trace = optrace_enter_trace("a window");
    optrace_keep(optrace_neg(transposes ? optrace_transpose(window, 0, 1) : window));
    optrace_exit(trace);
    return optrace_counter("plans") - before;
}

/* A plan for any strides would be right for the last window too, but ten times slower. */
static void test_contiguous_axis(void)
{
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor table = optrace_ones(OPTRACE_F32, SHAPE(64, 240));
    for (int step = 2; step <= 5; step++)
        plans_for_window(table, 20 + step * step, step, step % 2);
    int64_t strided = plans_for_window(table, 31, 6, false);
    expect(strided == 0 && plans_for_window(table, 31, 1, true) > 0,
           "a view with a contiguous axis is not served by the plan for those with none");
    optrace_exit(arena);
}

int main(void)
{
    setenv("OPTRACE_CACHE_DIR", "off", 1);
    start_without_verifying();
    for (int row = 0; row < LENGTHS; row++)
        for (int i = 0; i < WIDTH; i++)
            rows[row][i] = (float)((row * 31 + i * 7 + row / 23) % 23 - 11) / 32;
    for (enum form form = IN_TRACE; form <= EAGER; form++) {
        test_cache(form, narrowing_step);
        test_cache(form, joining_step);
    }
    test_split_reductions();
    test_rows_of_pairs();
    test_contiguous_axis();
    test_cat_of_list(false, WIDTH, 1);
    test_cat_of_list(true, WIDTH + 2, 7);
    return tap_done();
}
