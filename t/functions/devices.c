/* Functions, formulas and control flow on tensors of a device that is not the current one. */
#include "functions/support.h"

#include <stdio.h>
#include <string.h>

static char home[32], other[32];

static optrace_value vector_there(float value)
{
    optrace_scope scope = optrace_enter_device(other);
    optrace_value x = TENSOR(vector(value));
    optrace_exit(scope);
    return x;
}

/* The body takes a vector of ones. It is run op by op, and then through a function's tiers. */
static bool gives_there(optrace_body *body, float value)
{
    optrace_value x = vector_there(1), y;
    body(&x, &y, NULL);
    bool is_right = holds(y.tensor, value) && strcmp(optrace_device_of(y.tensor), other) == 0;
    optrace_function f = compile_skipping("there", body, 1, 1);
    is_right = is_right && gives(f, &x, NULL, 0, value) &&
               gives(f, VALUES(TENSOR(vector(1))), NULL, 0, value) &&
               strcmp(optrace_current_device(), home) == 0;
    optrace_free_function(f);
    return is_right;
}

static void plus_one(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    out[0].tensor = optrace_add(in[0].tensor, optrace_scalar(1));
}

static void add_one(const optrace_expr *in, optrace_expr *out, const void *config)
{
    (void)config;
    out[0] = optrace_expr_add(in[0], optrace_expr_const(1));
}

static void by_formula(const optrace_value *in, optrace_value *out, const void *config)
{
    optrace_pointwise(add_one, 1, &in[0].tensor, 1, &out[0].tensor, config);
}

static void unchanged(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    out[0] = in[0];
}

static void by_branch(const optrace_value *in, optrace_value *out, const void *config)
{
    optrace_cond(optrace_select(in[0].tensor, 0, 0), plus_one, unchanged, 1, in, 1, out, config);
}

static void is_small(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    out[0].tensor = optrace_lt(optrace_select(in[0].tensor, 0, 0), optrace_scalar(6));
}

static void by_loop(const optrace_value *in, optrace_value *out, const void *config)
{
    optrace_while(is_small, plus_one, 1, in, out, config);
}

static void test_other_device(void)
{
    expect(gives_there(plus_one, 2), "a function runs on its tensors' device");
    expect(gives_there(by_formula, 2), "so does a formula");
    expect(gives_there(by_branch, 2), "so does a branch");
    expect(gives_there(by_loop, 6), "so does a loop");
    optrace_value x = TENSOR(vector(1)), y;
    optrace_cond(optrace_select(vector_there(0).tensor, 0, 0), plus_one, unchanged, 1, &x, 1, &y,
                 NULL);
    expect(holds(y.tensor, 1), "a predicate may be on another device than the values");
    optrace_pointwise(add_one, 2, (optrace_tensor[]){x.tensor, vector_there(1).tensor}, 1,
                      &y.tensor, NULL);
    expect_error("mixed_devices", "'in[1]'", "a formula's inputs share a device");
}

int main(void)
{
    setenv("POCL_DEVICES", "pthread pthread", 0);
    setenv("STANDIN_CUDA_DEVICES", "2", 0);
    start_without_verifying();
    const char *backend = is_on_cuda() ? "cuda" : "opencl";
    snprintf(home, sizeof home, "%s", optrace_current_device());
    snprintf(other, sizeof other, "%s:%d", backend, strcmp(strchr(home, ':'), ":0") == 0);
    optrace_scope arena = optrace_enter_arena();
    optrace_scope strict = optrace_enter_race_policy(OPTRACE_RACES_ERROR);
    if (optrace_device_count(backend) > 1)
        test_other_device();
    else
        tap_skip("the back end has no second device");
    optrace_exit(strict);
    optrace_exit(arena);
    return tap_done();
}
