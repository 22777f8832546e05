/* What the library costs beside its kernels: the host's time, and memory. */
#include "report.h"
#include "suites.h"
#include "timing.h"
#include "traced.h"

#include <math.h>
#include <time.h>

enum { RECORDED_OPS = 1000, SHORTEST = 128, LONGEST = 1 << 13 };

static optrace_tensor a, b, ones;
static optrace_function compiled_sum;
static int chain_ops;

static optrace_tensor vector_of(int64_t size, double value)
{
    return optrace_full(OPTRACE_F32, 1, &size, value);
}

/* Frees the tensor, whose elements must all be `wanted`. */
static void require_value(optrace_tensor t, double wanted, const char *work)
{
    traced_finish();
    struct values host = new_values((size_t)optrace_numel(t));
    optrace_read(t, host.data, host.count * sizeof *host.data);
    optrace_free(t);
    traced_finish();
    for (size_t i = 0; i < host.count; i++) {
        if (host.data[i] != wanted) {
            fprintf(stderr, "ratios: %s gives %g, not %g\n", work, host.data[i], wanted);
            exit(EXIT_WRONG_RESULT);
        }
    }
    free(host.data);
}

void time_floors(int rounds)
{
    static const char *const names[] = {"an empty launch", "the same, waited for",
                                        "a launch that adds 1024 floats", "a copy of 2^24 floats"};
    struct variant variants[] = {by_hand(raw_floors.launch), by_hand(raw_floors.roundtrip),
                                 by_hand(raw_floors.add), by_hand(raw_floors.copy)};
    raw_floors.setup();
    time_in_turns(variants, COUNT(variants), rounds);
    raw_free_tensors();
    report_table("The device's floors", "By hand | µs");
    for (size_t i = 0; i < COUNT(variants); i++) {
        report_row("%s", names[i]);
        report_number(variants[i].microseconds);
    }
}

static void eager_step(int k)
{
    (void)k;
    optrace_free(optrace_add(a, b));
}

/* The scope lasts a batch. */
static optrace_scope unchecked;

static void unchecked_step(int k)
{
    if (k == 0)
        unchecked = optrace_enter_race_policy(OPTRACE_RACES_OFF);
    eager_step(k);
}

static void finish_unchecked(void)
{
    optrace_exit(unchecked);
    traced_finish();
}

static void sum_body(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    out[0].tensor = optrace_add(in[0].tensor, in[1].tensor);
}

static optrace_tensor call_sum(void)
{
    optrace_value in[] = {{.tensor = a}, {.tensor = b}}, out;
    optrace_call(compiled_sum, in, &out, NULL, 0);
    return out.tensor;
}

static void hit_step(int k)
{
    (void)k;
    optrace_free(call_sum());
}

/* Gives 1 + chain_ops / 2 in each element. */
static optrace_tensor chain_over(optrace_tensor x)
{
    optrace_tensor sum = x;
    for (int i = 0; i < chain_ops; i += 2)
        sum = optrace_add(optrace_mul(sum, x), x);
    return sum;
}

/* Nothing is kept, so nothing is launched: this is the cost of recording and of the lookup. */
static void recording_step(int k)
{
    (void)k;
    optrace_scope trace = optrace_enter_trace("recording");
    chain_over(a);
    optrace_exit(trace);
}

static optrace_tensor traced_chain(int64_t length)
{
    optrace_scope trace = optrace_enter_trace("chain");
    optrace_tensor result = optrace_keep(chain_over(optrace_narrow(ones, 0, 0, length)));
    optrace_exit(trace);
    return result;
}

static void replaying_step(int k)
{
    (void)k;
    optrace_free(traced_chain(SHORTEST));
}

/* Which axes have length 1 is part of a trace's structure. So two unused tensors make more traces
 * than the cache holds, and each needs a new plan, whose kernels have been built. */
static void planning_step(int k)
{
    (void)k;
    static unsigned number;
    int64_t shapes[2 * OPTRACE_MAX_RANK];
    for (size_t axis = 0; axis < COUNT(shapes); axis++)
        shapes[axis] = 1 + (number >> axis & 1);
    number++;
    optrace_scope trace = optrace_enter_trace("chain");
    optrace_empty(OPTRACE_U8, OPTRACE_MAX_RANK, shapes);
    optrace_empty(OPTRACE_U8, OPTRACE_MAX_RANK, shapes + OPTRACE_MAX_RANK);
    optrace_tensor result = traced_chain(SHORTEST);
    optrace_keep(result);
    optrace_exit(trace);
    optrace_free(result);
}

/* There are more lengths than the cache holds. */
static int64_t new_length(void)
{
    static int64_t length = SHORTEST;
    return length += length < LONGEST ? 1 : SHORTEST - LONGEST;
}

static optrace_function compiled_chain;

static void chain_body(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    out[0].tensor = chain_over(in[0].tensor);
}

static void resizing_step(int k)
{
    (void)k;
    optrace_value in = {.tensor = optrace_narrow(ones, 0, 0, new_length())}, out;
    optrace_call(compiled_chain, &in, &out, NULL, 0);
    optrace_free(in.tensor);
    optrace_free(out.tensor);
}

static void set_up_chains(int ops)
{
    chain_ops = ops;
    ones = vector_of(LONGEST, 1);
    for (int64_t length = SHORTEST - 2; length <= SHORTEST; length++)
        require_value(traced_chain(length), 1 + ops / 2.0, "a chain");
}

enum { MAX_SUMMANDS = 32 };
static optrace_value summands[MAX_SUMMANDS];
static int summand_count;
static optrace_function default_sum;

static void summands_body(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    out[0] = in[0];
    for (int i = 1; i < summand_count; i++)
        out[0].tensor = optrace_add(out[0].tensor, in[i].tensor);
}

static optrace_tensor sum_in_trace(void)
{
    optrace_value out;
    optrace_scope trace = optrace_enter_trace("sum");
    summands_body(summands, &out, NULL);
    optrace_keep(out.tensor);
    optrace_exit(trace);
    return out.tensor;
}

static optrace_tensor sum_in_function(void)
{
    optrace_value out;
    optrace_call(default_sum, summands, &out, NULL, 0);
    return out.tensor;
}

static void trace_step(int k)
{
    (void)k;
    optrace_free(sum_in_trace());
}

static void default_call_step(int k)
{
    (void)k;
    optrace_free(sum_in_function());
}

static void report_overhead(const char *work, double microseconds, const char *base,
                            const struct variant *by_hand, double target)
{
    char goal[64];
    snprintf(goal, sizeof goal, "%s / %s", work, base);
    report_row("%s", work);
    report_number(microseconds);
    report_text("%s", base);
    report_ratio(microseconds / by_hand->microseconds, target, goal);
    report_text("%g", target);
}

/* A call adds a fixed cost and one for each input, so the fewest ops on them are the worst case. */
static void time_default_call(const char *work, int count, int rounds)
{
    optrace_scope arena = optrace_enter_arena();
    summand_count = count;
    for (int i = 0; i < count; i++)
        summands[i].tensor = vector_of(TENSOR_SIZE, 1);
    default_sum = optrace_compile("sum", summands_body, count, 1);
    require_value(sum_in_trace(), count, "a trace");
    require_value(sum_in_function(), count, "a function that runs its body");
    struct variant v[] = {through_library(trace_step), through_library(default_call_step)};
    time_in_turns(v, COUNT(v), 3 * rounds);
    optrace_free_function(default_sum);
    optrace_exit(arena);
    report_overhead(work, v[1].microseconds, "a trace scope", &v[0], 1.1);
}

enum { LAYERS = 12, WIDTH = 32, FIRST_LENGTH = 64, LENGTHS = 256 };

/* Gives the calling thread's seconds for a step of a small decoder at each length of its cache. */
static double decode(optrace_tensor cache, optrace_tensor row, int64_t first)
{
    struct timespec start, end;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    for (int64_t length = first; length < first + LENGTHS; length++) {
        optrace_scope trace = optrace_enter_trace("decoder");
        optrace_tensor x = row, keys = optrace_narrow(cache, 0, 0, length);
        for (int layer = 0; layer < LAYERS; layer++) {
            optrace_tensor scores = optrace_matmul(x, optrace_transpose(keys, 0, 1));
            x = optrace_add(x, optrace_matmul(optrace_softmax(scores, -1), keys));
        }
        optrace_copy(row, optrace_minimum(x, optrace_scalar(1)));
        optrace_exit(trace);
        traced_finish();
    }
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
    return (double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec) * 1e-9;
}

/* A length is new only once, so there are few rounds. The first builds the kernels. */
static void time_new_lengths(void)
{
    enum { ROUNDS = 5 };
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor cache = optrace_ones(OPTRACE_F32, 2, (int64_t[]){2048, WIDTH});
    optrace_tensor row = optrace_ones(OPTRACE_F32, 2, (int64_t[]){1, WIDTH});
    double fresh = INFINITY, known = INFINITY;
    for (int64_t first = FIRST_LENGTH; first < FIRST_LENGTH + ROUNDS * LENGTHS; first += LENGTHS) {
        fresh = fmin(fresh, decode(cache, row, first));
        known = fmin(known, decode(cache, row, first));
    }
    require_value(row, 1, "a decoder");
    optrace_exit(arena);
    report_overhead("a new length", fresh * 1e6 / LENGTHS, "a known one",
                    &(struct variant){.microseconds = known * 1e6 / LENGTHS}, 1.5);
}

void time_overheads(int rounds)
{
    enum { LAUNCH, ADD, EAGER, UNCHECKED, HIT, RECORDING, PLANNING, VARIANTS };
    optrace_scope arena = optrace_enter_arena();
    a = vector_of(TENSOR_SIZE, 1);
    b = vector_of(TENSOR_SIZE, 2);
    compiled_sum = optrace_compile("sum", sum_body, 2, 1);
    optrace_set_skip_body(compiled_sum, true);
    require_value(optrace_add(a, b), 3, "an eager op");
    for (int call = 0; call < 2; call++)
        require_value(call_sum(), 3, "a compiled function");
    set_up_chains(RECORDED_OPS);
    struct variant v[VARIANTS] = {by_hand(raw_floors.launch),    by_hand(raw_floors.add),
                                  through_library(eager_step),   through_library(unchecked_step),
                                  through_library(hit_step),     through_library(recording_step),
                                  through_library(planning_step)};
    v[UNCHECKED].finish = finish_unchecked;
    raw_floors.setup();
    time_in_turns(v, VARIANTS, 3 * rounds);
    raw_free_tensors();
    optrace_free_function(compiled_sum);
    optrace_exit(arena);

    report_table("The host's cost", "Work | µs | Against | Ratio | Target");
    report_overhead("an eager op", v[EAGER].microseconds, "the same launch", &v[ADD], 1.25);
    report_overhead("a function's hit", v[HIT].microseconds, "the same launch", &v[ADD], 1.25);
    report_overhead("recording an op", v[RECORDING].microseconds / RECORDED_OPS, "an empty launch",
                    &v[LAUNCH], 0.04);
    report_overhead("a race check", fmax(v[EAGER].microseconds - v[UNCHECKED].microseconds, 0),
                    "an empty launch", &v[LAUNCH], 0.2);
    report_overhead("an op's first trace", v[PLANNING].microseconds / RECORDED_OPS,
                    "an empty launch", &v[LAUNCH], 4);
    time_default_call("a default call, 2 inputs", 2, rounds);
    time_default_call("a default call, 32 inputs", MAX_SUMMANDS, rounds);
    time_new_lengths();
}

void time_growth_in_ops(int rounds)
{
    report_table("Growth with the ops, in µs an op",
                 "Ops in a chain | first trace | later ones | a compiled function's first call "
                 "with a new size");
    for (int ops = 10; ops <= 10000; ops *= 10) {
        optrace_scope arena = optrace_enter_arena();
        set_up_chains(ops);
        struct variant variants[] = {through_library(planning_step),
                                     through_library(replaying_step),
                                     through_library(resizing_step)};
        compiled_chain = optrace_compile("chain", chain_body, 1, 1);
        optrace_set_skip_body(compiled_chain, true);
        /* Not in turns: the new plans of one would push another's out of the cache. */
        for (size_t i = 0; i < COUNT(variants); i++)
            time_in_turns(&variants[i], 1, (rounds + 1) / 2);
        optrace_free_function(compiled_chain);
        optrace_exit(arena);
        report_row("%d", ops);
        for (size_t i = 0; i < COUNT(variants); i++)
            report_number(variants[i].microseconds / ops);
    }
}

/* Each layer is one launch, during which its input and its output are live. */
void measure_memory(int rounds)
{
    (void)rounds;
    enum { BATCH = 512 };
    static const int64_t widths[] = {64, 2048, 256, 3072, 512, 1024, 1536, 128, 16};
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor x = optrace_ones(OPTRACE_F32, 2, (int64_t[]){BATCH, widths[0]});
    optrace_tensor weights[COUNT(widths)];
    int64_t most_live = 0;
    for (size_t i = 1; i < COUNT(widths); i++) {
        weights[i] = optrace_ones(OPTRACE_F32, 2, &widths[i - 1]);
        int64_t live = BATCH * ((i > 1 ? widths[i - 1] : 0) + widths[i]) * (int64_t)sizeof(float);
        most_live = live > most_live ? live : most_live;
    }
    traced_finish();
    optrace_empty_cache();
    int64_t held_before = optrace_counter("held_bytes");
    optrace_scope trace = optrace_enter_trace("layers");
    for (size_t i = 1; i < COUNT(widths); i++)
        x = optrace_minimum(optrace_matmul(x, weights[i]), optrace_scalar(2));
    x = optrace_keep(x);
    optrace_exit(trace);
    int64_t taken = optrace_counter("held_bytes") - held_before;
    require_value(x, 2, "a stack of layers");
    optrace_exit(arena);

    report_table("Memory", "Work | MiB taken | × the most that is live | Target");
    report_row("eight layers of 16 to 3072 columns, on 512 rows");
    report_number(ldexp((double)taken, -20));
    report_ratio((double)taken / (double)most_live, 1.1, "peak memory / the most that is live");
    report_text("1.1");
}
