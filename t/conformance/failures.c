/* What depends on a bad index or a failed host function gives no number, by any route. */
#include "conformance/hold.h"
#include "conformance/support.h"
#include "support/random.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static const char bad_index[] = "index_out_of_range", bad_call[] = "callback_failed";

static optrace_tensor table, good, bad;
static optrace_kernel load, note;
static atomic_int noted;

static optrace_tensor indices(int64_t last)
{
    int64_t values[LENGTH] = {[LENGTH - 1] = last};
    optrace_tensor t = optrace_empty(OPTRACE_I64, SHAPE(LENGTH));
    optrace_write(t, values, sizeof values);
    return t;
}

static optrace_tensor gathered(optrace_tensor index)
{
    return optrace_gather(table, 0, index);
}

static optrace_tensor on_host(optrace_tensor t)
{
    optrace_tensor host = optrace_empty_host(OPTRACE_F32, SHAPE(LENGTH));
    optrace_copy(host, t);
    return host;
}

/* Takes the errors that waits give once, so that only those of the data are left. */
static void forget_failures(void)
{
    optrace_clear_error();
    while (optrace_device_synchronize() != OPTRACE_OK)
        optrace_clear_error();
}

static bool is_refused(optrace_tensor t, const char *kind)
{
    float host[LENGTH] = {7};
    bool refused = true;
    for (int time = 0; time < 2; time++) {
        optrace_read(t, host, (size_t)optrace_numel(t) * sizeof *host);
        refused &= took_error(kind) && host[0] == 7;
    }
    return refused;
}

/* A negative value fails. */
static int load_value(const optrace_invocation *call)
{
    const optrace_argument *out = &call->arguments[1];
    for (int64_t i = 0; call->arguments[0].real >= 0 && i < out->numel; i++)
        ((float *)out->data)[i] = (float)call->arguments[0].real;
    return call->arguments[0].real < 0;
}

static void launch_load(optrace_tensor host, double value)
{
    optrace_launch(load, 0, NULL, 2, (optrace_tensor[]){optrace_scalar(value), host});
}

static int count_call(const optrace_invocation *call)
{
    noted += call->failure ? 100 : 1;
    return 0;
}

static void *wait_elsewhere(void *unused)
{
    forget_failures();
    return unused;
}

static void test_reads(void)
{
    expect(is_refused(gathered(bad), bad_index), "a bad gather's result fails at every read");
    optrace_tensor y = gathered(bad);
    pthread_t thread;
    pthread_create(&thread, NULL, wait_elsewhere, NULL);
    pthread_join(thread, NULL);
    expect(is_refused(y, bad_index), "also after another thread has taken the error");
    optrace_tensor is_large = optrace_gt(optrace_add(y, table), table);
    expect(is_refused(optrace_cast(is_large, OPTRACE_I32), bad_index),
           "and through a comparison and an integer");
    optrace_tensor host = on_host(y);
    forget_failures();
    bool refused = !optrace_host_data(host, OPTRACE_ACCESS_READ) && took_error(bad_index);
    expect(refused && is_refused(host, bad_index), "and in a host tensor");
    const float *data = optrace_host_data(host, OPTRACE_ACCESS_WRITE);
    expect(data && isnan(data[0]) && isnan(data[LENGTH - 1]),
           "the host may write it, and finds NaN");
    put(y, 4);
    expect(holds(y, 4) && holds(table, 3), "a write heals, and other tensors never suffered");

    optrace_tensor large = optrace_empty(OPTRACE_F32, SHAPE(LENGTH, LENGTH));
    optrace_copy(large, gathered(bad));
    forget_failures();
    static float all[LENGTH * LENGTH];
    optrace_read(large, all, sizeof all);
    expect_error(bad_index, "depends on a failure: optrace_gather at", "the error names the cause");
    expect(all[0] == 0, "a large read leaves its buffer alone too");
}

static void test_own_memory(void)
{
    static float own[LENGTH];
    optrace_tensor wrapped = optrace_wrap_host(own, OPTRACE_F32, SHAPE(LENGTH));
    optrace_copy(wrapped, gathered(bad));
    forget_failures();
    expect(own[0] == 3 && isnan(own[LENGTH - 1]),
           "the program's own memory shows a bad index as NaN");
    launch_load(wrapped, -1);
    forget_failures();
    expect(isnan(own[0]), "and a failed host function too");
    optrace_free(wrapped);
}

static void test_one_trace(void)
{
    bool is_right = true;
    for (int run = 0; run < 4; run++) {
        optrace_scope trace = optrace_enter_trace("two gathers");
        optrace_tensor results[] = {gathered(run == 2 ? bad : good),
                                    gathered(run == 3 ? bad : good)};
        optrace_tensor first = results[0], sum = optrace_add(results[0], results[1]);
        optrace_keep(first);
        optrace_keep(sum);
        optrace_exit(trace);
        forget_failures();
        is_right &= run == 2 ? is_refused(first, bad_index) : holds(first, 3);
        is_right &= run >= 2 ? is_refused(sum, bad_index) : holds(sum, 6);
    }
    expect(is_right, "two gathers in one replayed kernel fail apart");
}

static void test_host_functions(void)
{
    optrace_tensor weight = vector(0), batch = on_host(weight);
    for (int step = 0; step < 3; step++) {
        launch_load(batch, step == 1 ? -1 : 5);
        optrace_copy(weight, optrace_add(weight, batch));
    }
    forget_failures();
    expect(is_refused(weight, bad_call) && holds(batch, 5),
           "a failed loader spoils the weights, and its next call heals the batch");

    noted = 0;
    optrace_scope trace = optrace_enter_trace("log");
    optrace_tensor hosts[] = {on_host(gathered(good)), on_host(gathered(bad))};
    for (int i = 0; i < 2; i++)
        optrace_launch(note, 0, NULL, 1, &hosts[i]);
    optrace_keep(hosts[1]);
    optrace_exit(trace);
    forget_failures();
    expect(noted == 1, "a host function is not called on a failure's result");
    optrace_launch(note, 0, NULL, 1, &hosts[1]);
    optrace_device_synchronize();
    expect_error(bad_index, "'note' was not called", "and each time, a wait says so");

    optrace_kernel collective =
        optrace_define_host_function("all(in x) collective", count_call, NULL);
    optrace_launch(collective, 0, NULL, 1, &hosts[1]);
    forget_failures();
    expect(noted == 101, "a collective one is called, and is told");
    optrace_free_kernel(collective);
}

static void test_users_code(void)
{
    optrace_kernel kernel =
        optrace_define_portable_kernel("sign_of(out i32 y, in f32 x)",
                                       "kernel void sign_of(global int *y, global const float *x)\n"
                                       "{ y[get_global_id(0)] = x[get_global_id(0)] > 0; }");
    optrace_tensor pair[] = {optrace_empty(OPTRACE_I32, SHAPE(LENGTH)), gathered(bad)};
    optrace_launch(kernel, SHAPE(LENGTH), 2, pair);
    forget_failures();
    expect(is_refused(pair[0], bad_index), "a user's kernel passes a failure on");
    optrace_free_kernel(kernel);

    noted = 0;
    optrace_kernel sink = optrace_define_native_call("send(in x)", count_call, NULL);
    optrace_launch(sink, 0, NULL, 1, (optrace_tensor[]){gathered(good)});
    optrace_launch(sink, 0, NULL, 1, (optrace_tensor[]){gathered(bad)});
    expect(took_error(bad_index) && noted == 1, "a native call that only reads is refused it");
    optrace_free_kernel(sink);

    optrace_kernel broken =
        optrace_define_native_call("broken(i32 value, out x)", load_value, NULL);
    optrace_launch(broken, 0, NULL, 2, (optrace_tensor[]){optrace_scalar_int(-1), pair[1]});
    expect(took_error(bad_call) && is_refused(pair[1], bad_call),
           "a write that fails heals nothing");
    optrace_free_kernel(broken);
}

static void test_run_cut_short(void)
{
    optrace_kernel broken =
        optrace_define_native_call("broken(i32 value, inout x, in y, in z)", load_value, NULL);
    optrace_tensor whole = vector(1), half = vector(1), own = vector(1), untouched = vector(1);
    optrace_scope trace = optrace_enter_trace("cut short");
    optrace_copy(whole, optrace_add(whole, untouched));
    optrace_fill(half, 2);
    optrace_launch(broken, 0, NULL, 4,
                   (optrace_tensor[]){optrace_scalar_int(-1), own, whole, half});
    optrace_copy(half, optrace_add(half, own));
    optrace_copy(untouched, own);
    optrace_exit(trace);
    expect(took_error(bad_call) && is_refused(half, bad_call) && is_refused(own, bad_call),
           "what a run leaves half written has no value");
    expect(holds(whole, 2) && holds(untouched, 1), "what it has finished, or not begun, has");
    put(half, 3);
    expect(holds(half, 3), "overwriting gives the value back");
    optrace_free_kernel(broken);
}

static void choose(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)in, (void)out, (void)config;
}

static void test_predicate(void)
{
    optrace_tensor predicate = optrace_gt(optrace_select(gathered(bad), 0, 0), optrace_scalar(0));
    forget_failures();
    optrace_cond(predicate, choose, choose, 0, NULL, 0, NULL, NULL);
    expect(took_error(bad_index), "a condition does not branch on it");
}

static void test_other_device(void)
{
    if (optrace_device_count(is_on_cuda() ? "cuda" : "opencl") < 2)
        return;
    const char *far = is_on_cuda() ? "cuda:1" : "opencl:1";
    optrace_tensor moved[] = {optrace_to_device(gathered(bad), far),
                              optrace_to_device(gathered(good), far)};
    forget_failures();
    expect(is_refused(moved[0], bad_index) && holds(moved[1], 3),
           "it follows data to another device");
}

/* More runs than a fault buffer has slots, none of which the host has seen finish. */
static void test_far_ahead(const char *name)
{
    enum { RUNS = 300, BAD_RUN = 270 };
    optrace_tensor results[RUNS];
    optrace_scope on_side = optrace_enter_stream(optrace_new_stream());
    struct backend_gate *gate = hold(CURRENT);
    for (int i = 0; i < RUNS; i++)
        results[i] = gathered(i == BAD_RUN ? bad : good);
    let_go(gate);
    forget_failures();
    bool is_right = true;
    for (int i = 0; i < RUNS; i++)
        is_right &= i == BAD_RUN ? is_refused(results[i], bad_index) : holds(results[i], 3);
    for (int i = 0; i < RUNS; i++)
        is_right &= holds(gathered(good), 3);
    expect(is_right, "%s", name);
    optrace_exit(on_side);
}

/* Rows, columns and elements of a few squares, against a flag for each element. */
enum { SIDE = 4, SQUARES = 3 };

struct part {
    int square, first, step, count;
    optrace_tensor view;
};

static struct part random_part(uint64_t *seed, const optrace_tensor *squares, bool is_element)
{
    int square = (int)random_between(seed, 0, SQUARES - 1), axis = (int)random_between(seed, 0, 1);
    int line = (int)random_between(seed, 0, SIDE - 1),
        start = (int)random_between(seed, 0, SIDE - 1);
    struct part part = {square, axis ? line : line * SIDE, axis ? SIDE : 1, SIDE,
                        optrace_select(squares[square], axis, line)};
    if (is_element)
        part = (struct part){square, part.first + start * part.step, 1, 1,
                             optrace_narrow(part.view, 0, start, 1)};
    return part;
}

static bool is_spoiled(bool spoiled[][SIDE * SIDE], const struct part *part)
{
    bool found = false;
    for (int i = 0; i < part->count; i++)
        found |= spoiled[part->square][part->first + i * part->step];
    return found;
}

static void random_step(uint64_t *seed, const optrace_tensor *squares, bool spoiled[][SIDE * SIDE])
{
    struct part to = random_part(seed, squares, false), from = random_part(seed, squares, false);
    optrace_tensor batch = optrace_empty_host(OPTRACE_F32, SHAPE(SIDE));
    bool fails = random_between(seed, 0, 3) == 0, copies = random_between(seed, 0, 1);
    if (copies)
        optrace_copy(batch, from.view);
    else
        launch_load(batch, fails ? -1 : 1);
    optrace_copy(to.view, batch);
    fails = copies ? is_spoiled(spoiled, &from) : fails;
    for (int i = 0; i < to.count; i++)
        spoiled[to.square][to.first + i * to.step] = fails;
}

static void test_random_views(void)
{
    bool is_right = true, spoiled[SQUARES][SIDE * SIDE] = {0};
    int refusals = 0, reads = 0;
    optrace_tensor squares[SQUARES];
    for (int i = 0; i < SQUARES; i++) {
        squares[i] = optrace_empty(OPTRACE_F32, SHAPE(SIDE, SIDE));
        optrace_write(squares[i], (float[SIDE * SIDE]){0}, sizeof(float[SIDE * SIDE]));
    }
    uint64_t seed = 1;
    for (int round = 0; round < 60; round++) {
        optrace_scope arena = optrace_enter_arena();
        for (int step = 0; step < 6; step++)
            random_step(&seed, squares, spoiled);
        forget_failures();
        for (int i = 0; i < 12; i++, reads++) {
            struct part part = random_part(&seed, squares, i % 2);
            float values[SIDE];
            optrace_read(part.view, values, (size_t)part.count * sizeof *values);
            refusals += optrace_error() != NULL;
            is_right &= is_spoiled(spoiled, &part) ? took_error(bad_call) : !optrace_error();
        }
        optrace_exit(arena);
    }
    expect(is_right && refusals > reads / 10 && refusals < reads - reads / 10,
           "among random views, exactly those with a spoiled element are refused");
}

/* A search of each element in each write would take hours. */
static void test_many_columns(void)
{
    enum { ROWS = 4096, COLUMNS = 512 };
    optrace_tensor matrix = optrace_empty(OPTRACE_F32, SHAPE(ROWS, COLUMNS));
    optrace_copy(matrix, optrace_narrow(gathered(bad), 0, LENGTH - 1, 1));
    forget_failures();
    bool is_right = true;
    for (int i = 0; i < COLUMNS; i++) {
        optrace_scope arena = optrace_enter_arena();
        if (i % 64 == 63)
            is_right &= is_refused(optrace_sum_axes(matrix, 0, NULL), bad_index);
        optrace_copy(optrace_select(matrix, 1, i * 37 % COLUMNS),
                     optrace_narrow(i % 2 ? gathered(good) : table, 0, 0, 1));
        optrace_exit(arena);
    }
    optrace_device_synchronize();
    float total = 0;
    optrace_read(optrace_sum_axes(matrix, 0, NULL), &total, sizeof total);
    expect(is_right && total == 3 * ROWS * COLUMNS,
           "a matrix is valid again once its last column is overwritten");
}

static void test_reused_memory(void)
{
    optrace_free(gathered(bad));
    optrace_tensor fresh = optrace_empty(OPTRACE_F32, SHAPE(LENGTH));
    forget_failures();
    float host[LENGTH];
    expect(optrace_read(fresh, host, sizeof host) == OPTRACE_OK, "reused memory brings no failure");
}

int main(void)
{
    setenv("POCL_DEVICES", "pthread pthread", 0);
    setenv("STANDIN_CUDA_DEVICES", "2", 0);
    start_on_device();
    optrace_scope arena = optrace_enter_arena();
    load = optrace_define_host_function("load(f32 value, out f32 x)", load_value, NULL);
    note = optrace_define_host_function("note(in x)", count_call, NULL);
    table = vector(3);
    good = indices(1);
    bad = indices(LENGTH);
    test_reads();
    test_own_memory();
    test_one_trace();
    test_host_functions();
    test_users_code();
    test_run_cut_short();
    test_predicate();
    test_other_device();
    test_random_views();
    test_many_columns();
    test_reused_memory();
    test_far_ahead("of many queued gathers, only the bad one fails");
    if (ot_default_runtime.device->shares_host_memory && !is_on_cuda()) {
        ot_default_runtime.device->shares_host_memory = false;
        optrace_scope new_queue = optrace_enter_stream(optrace_new_stream());
        test_far_ahead("so too where kernels cannot reach the host's memory");
        optrace_exit(new_queue);
        ot_default_runtime.device->shares_host_memory = true;
    }
    optrace_free_kernel(load);
    optrace_free_kernel(note);
    optrace_exit(arena);
    return tap_done();
}
