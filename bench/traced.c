/* Public calls only, one for each arithmetic op of a formula: all fusing is left to the library. */
#include "traced.h"

#include "raw_workloads.h"

#include <optrace.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct {
    const struct traced_workload *workload;
    optrace_scope arena;
    optrace_function compiled;
    size_t tensor_count, result_count;
    optrace_tensor results[TENSORS];
} current;

static void exit_on_error(void)
{
    const optrace_diagnostic *error = optrace_error();
    if (error) {
        fprintf(stderr, "ratios: %s: %s\nhint: %s\n", error->kind, error->message, error->hint);
        exit(EXIT_DEVICE_FAILED);
    }
}

/* Copies the next tensor that the hand-written setup made. */
static optrace_tensor next_vector(void)
{
    struct values values = raw_tensor(current.tensor_count++);
    optrace_tensor t = optrace_empty(OPTRACE_F32, 1, (int64_t[]){(int64_t)values.count});
    optrace_write(t, values.data, values.count * sizeof *values.data);
    free(values.data);
    return t;
}

static optrace_tensor next_matrix(void)
{
    return optrace_reshape(next_vector(), 2, (int64_t[]){ROWS, COLUMNS});
}

static optrace_tensor result(optrace_tensor t)
{
    return current.results[current.result_count++] = t;
}

static optrace_tensor scaled(optrace_tensor t, double factor)
{
    return optrace_mul(t, optrace_scalar(factor));
}

static optrace_tensor shifted(optrace_tensor t, double amount)
{
    return optrace_add(t, optrace_scalar(amount));
}

static struct {
    optrace_tensor p, m, v, g;
} adam;

static void adam_setup(void)
{
    adam.p = result(next_vector());
    adam.m = result(next_vector());
    adam.v = result(next_vector());
    adam.g = next_vector();
}

static const double b1 = 0.9, b2 = 0.999;

static void adam_numbers(int k, optrace_value *in)
{
    const double t = 1 + k % 100;
    in[0].tensor = optrace_scalar(1e-3 / (1 - pow(b1, t)));
    in[1].tensor = optrace_scalar(1 / sqrt(1 - pow(b2, t)));
}

static void adam_body(const optrace_value *in)
{
    const optrace_tensor step = in[0].tensor, c = in[1].tensor;
    optrace_tensor m = optrace_add(scaled(adam.m, b1), scaled(adam.g, 1 - b1));
    optrace_tensor v = optrace_add(scaled(adam.v, b2), optrace_mul(scaled(adam.g, 1 - b2), adam.g));
    optrace_tensor move =
        optrace_div(optrace_mul(m, step), shifted(optrace_mul(optrace_sqrt(v), c), 1e-8));
    optrace_copy(adam.m, m);
    optrace_copy(adam.v, v);
    optrace_copy(adam.p, optrace_sub(adam.p, move));
}

static struct {
    optrace_tensor spot, strike, years, call;
} option;

static void blackscholes_setup(void)
{
    option.spot = next_vector();
    option.strike = next_vector();
    option.years = next_vector();
    option.call = result(next_vector());
}

static optrace_tensor normal_cdf(optrace_tensor d)
{
    return scaled(shifted(optrace_erf(scaled(d, sqrt(0.5))), 1), 0.5);
}

static void blackscholes_body(const optrace_value *in)
{
    (void)in;
    const double r = 0.02, sigma = 0.3;
    optrace_tensor w = scaled(optrace_sqrt(option.years), sigma);
    optrace_tensor log_ratio = optrace_log(optrace_div(option.spot, option.strike));
    optrace_tensor drift = scaled(option.years, r + sigma * sigma / 2);
    optrace_tensor d1 = optrace_div(optrace_add(log_ratio, drift), w);
    optrace_tensor d2 = optrace_sub(d1, w);
    optrace_tensor gain = optrace_mul(option.spot, normal_cdf(d1));
    optrace_tensor discounted = optrace_mul(option.strike, optrace_exp(scaled(option.years, -r)));
    optrace_copy(option.call, optrace_sub(gain, optrace_mul(discounted, normal_cdf(d2))));
}

static struct {
    optrace_tensor x, y, weight, bias;
} matrix;

static void matrix_setup(void)
{
    matrix.x = next_matrix();
    matrix.y = result(next_matrix());
    matrix.weight = next_vector();
    matrix.bias = next_vector();
}

static void softmax_body(const optrace_value *in)
{
    (void)in;
    optrace_tensor e = optrace_exp(optrace_sub(matrix.x, optrace_amax(matrix.x, -1)));
    optrace_copy(matrix.y, optrace_div(e, optrace_sum(e, -1)));
}

static void layernorm_body(const optrace_value *in)
{
    (void)in;
    optrace_tensor d = optrace_sub(matrix.x, optrace_mean(matrix.x, -1));
    optrace_tensor variance = optrace_mean(optrace_mul(d, d), -1);
    optrace_tensor normal = optrace_div(d, optrace_sqrt(shifted(variance, 1e-5)));
    optrace_copy(matrix.y, optrace_add(optrace_mul(normal, matrix.weight), matrix.bias));
}

static struct {
    optrace_tensor p, g;
} pairs[TENSORS];

static void multi_tensor_setup(void)
{
    for (int i = 0; i < TENSORS; i++) {
        pairs[i].p = result(next_vector());
        pairs[i].g = next_vector();
    }
}

static void multi_tensor_body(const optrace_value *in)
{
    (void)in;
    for (int i = 0; i < TENSORS; i++)
        optrace_copy(pairs[i].p, optrace_sub(pairs[i].p, scaled(pairs[i].g, 0.01)));
}

static optrace_event forked;
static struct {
    optrace_tensor x;
    optrace_stream stream;
    optrace_event done;
} branches[BRANCHES];

static void fanout_setup(void)
{
    forked = optrace_new_event();
    for (int q = 0; q < BRANCHES; q++) {
        branches[q].x = result(next_vector());
        branches[q].stream = optrace_new_stream();
        branches[q].done = optrace_new_event();
    }
}

static void fanout_body(const optrace_value *in)
{
    (void)in;
    optrace_stream main_stream = optrace_current_stream();
    optrace_record_event(forked, main_stream);
    for (int q = 0; q < BRANCHES; q++) {
        optrace_scope on_branch = optrace_enter_stream(branches[q].stream);
        optrace_wait_event(forked, branches[q].stream);
        optrace_tensor x = branches[q].x;
        for (int j = 0; j < CHAIN_PAIRS; j++)
            x = shifted(scaled(x, 0.99), 0.01 * (q + 1));
        optrace_copy(branches[q].x, x);
        optrace_record_event(branches[q].done, branches[q].stream);
        optrace_exit(on_branch);
    }
    for (int q = 0; q < BRANCHES; q++)
        optrace_wait_event(branches[q].done, main_stream);
}

const struct traced_workload *traced_find(const char *name)
{
    static const struct traced_workload workloads[] = {
        {"adam_small", adam_setup, adam_body, adam_numbers, 1.2, true},
        {"adam_large", adam_setup, adam_body, adam_numbers, 1.05, false},
        {"blackscholes", blackscholes_setup, blackscholes_body, NULL, 1.1, false},
        {"softmax", matrix_setup, softmax_body, NULL, 1.1, false},
        {"layernorm", matrix_setup, layernorm_body, NULL, 1.1, false},
        {"multi_tensor", multi_tensor_setup, multi_tensor_body, NULL, 1.2, true},
        {"fanout", fanout_setup, fanout_body, NULL, 1.2, true},
    };
    for (size_t i = 0; i < COUNT(workloads); i++)
        if (strcmp(workloads[i].name, name) == 0)
            return &workloads[i];
    return NULL;
}

const char *traced_open_device(void)
{
    setenv("OPTRACE_DEVICE", "opencl:0", 0); /* the hand-written side's device, by default */
    const char *name = optrace_device_name();
    exit_on_error();
    return name;
}

static void compiled_body(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)out, (void)config;
    current.workload->body(in);
}

void traced_begin(const struct traced_workload *workload)
{
    current.workload = workload;
    current.arena = optrace_enter_arena();
    current.compiled =
        optrace_compile(workload->name, compiled_body, workload->numbers ? NUMBERS : 0, 0);
    optrace_set_skip_body(current.compiled, true);
    current.tensor_count = current.result_count = 0;
    workload->setup();
    traced_finish();
}

void traced_step(int k)
{
    optrace_value in[NUMBERS];
    optrace_scope trace = optrace_enter_trace(current.workload->name);
    if (current.workload->numbers)
        current.workload->numbers(k, in);
    current.workload->body(in);
    optrace_exit(trace);
}

void compiled_step(int k)
{
    optrace_value in[NUMBERS] = {0};
    if (current.workload->numbers)
        current.workload->numbers(k, in);
    optrace_call(current.compiled, in, NULL, NULL, 0);
    for (int i = 0; current.workload->numbers && i < NUMBERS; i++)
        optrace_free(in[i].tensor);
}

void traced_finish(void)
{
    optrace_stream_synchronize(optrace_current_stream());
    exit_on_error();
}

int64_t traced_launches(void)
{
    return optrace_counter("kernel_launches");
}

struct variant through_library(step_function *step)
{
    return (struct variant){.step = step, .finish = traced_finish, .launch_count = traced_launches};
}

struct values traced_result(size_t index)
{
    exit_on_error();
    struct values values = new_values((size_t)optrace_numel(current.results[index]));
    optrace_read(current.results[index], values.data, values.count * sizeof *values.data);
    exit_on_error();
    return values;
}

void traced_end(void)
{
    optrace_free_function(current.compiled);
    optrace_exit(current.arena);
    optrace_empty_cache();
    exit_on_error();
}
