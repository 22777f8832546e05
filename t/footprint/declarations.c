/* The library holds a user's kernel to its signature at its first launch. */
#include "support/tap.h"

#include <optrace.h>
#include <stdio.h>
#include <string.h>

static const struct example {
    const char *name, *signature, *body;
    int64_t items;
    const char *error, *warning;
} examples[] = {
    {"a kernel that keeps to its signature", "k(out f32 y, in f32 x)", "y[i] = x[i];", 4, NULL,
     NULL},
    {"a guard in a rounded grid", "k(out f32 y[n], in f32 x) group[8]", "if (i < n) y(i) = x[i];",
     4, NULL, NULL},
    {"an out that is written and then read", "k(out f32 y, in f32 x)", "y[i] = 0; y[i] += x[i];", 4,
     NULL, NULL},
    {"an index from data", "k(out f32 y, in f32 x)", "y[(int)x[i]] = 1;", 4, NULL, NULL},
    {"a rounded grid with no guard", "k(out f32 y, in f32 x) group[8]", "y[i] = 1;", 4,
     "'k' writes from y[0] to y[7], and so leaves the view", NULL},
    {"a write between a view's elements", "k(out f32 y[n], in f32 x)", "y[i] = 1;", 4,
     "leaves the view", NULL},
    {"a write to an in", "k(out f32 y, in f32 x)",
     "struct { global float *p; } s = {(global float *)x}; s.p[i] = 1;", 2,
     "'k' writes from x[0] to x[1], which is declared 'in'", NULL},
    {"a read of an out", "k(out f32 y, in f32 x)", "y[i] += x[i];", 4, NULL,
     "declared 'out' and not yet written"},
    {"a read before the view", "k(out f32 y, in f32 x)", "y[i] = x[i - 1];", 4, NULL,
     "'k' reads from x[-1] to x[2]"},
};

static bool says(const char *got, const char *wanted)
{
    if (got ? wanted && strstr(got, wanted) : !wanted)
        return true;
    tap_note("%s", got ? got : "nothing was said");
    return false;
}

static void check_example(const struct example *example)
{
    char source[256];
    snprintf(
        source, sizeof source,
        "kernel void k(global float *y, global const float *x) { long i = get_global_id(0); %s }",
        example->body);
    optrace_kernel kernel = optrace_define_portable_kernel(example->signature, source);
    optrace_scope arena = optrace_enter_arena(), catcher = optrace_enter_catch_warnings();
    optrace_tensor arguments[] = {
        optrace_select(optrace_zeros(OPTRACE_F32, 2, (int64_t[]){4, 2}), 1, 0),
        optrace_narrow(optrace_zeros(OPTRACE_F32, 1, (int64_t[]){8}), 0, 2, 4)};
    optrace_launch(kernel, 1, &example->items, 2, arguments);
    const optrace_diagnostic *error = optrace_error();
    bool passes = says(error ? error->message : NULL, example->error);
    optrace_clear_error();
    passes &= says(optrace_warning_count() ? optrace_warning(0) : NULL, example->warning);
    tap_ok(passes, "%s", example->name);
    optrace_exit(catcher);
    optrace_exit(arena);
    optrace_free_kernel(kernel);
}

int main(void)
{
    for (size_t i = 0; i < sizeof examples / sizeof *examples; i++)
        check_example(&examples[i]);
    return tap_done();
}
