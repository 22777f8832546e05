/* A program for OPTRACE_DUMP, with five races among calls that are ordered in every other way. */
#include <optrace.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static void print_race(const optrace_race *race, void *user)
{
    (void)user;
    printf("race %d %d %s\n", race->later->line, race->earlier->line, race->tensor);
}

static optrace_tensor named_row(const char *name)
{
    optrace_tensor row = optrace_empty(OPTRACE_F32, 1, (int64_t[]){8});
    optrace_set_name(row, name);
    return row;
}

static void order_by_scope_and_query(optrace_stream side)
{
    optrace_tensor row = named_row("ordered");
    optrace_fill(row, 1);
    optrace_scope parallel = optrace_enter_parallel();
    optrace_fork(optrace_current_stream(), side);
    optrace_fill(row, 2);
    optrace_exit(parallel);
    optrace_fill(row, 3);
    while (!optrace_stream_query((optrace_stream){0}))
        ;
    optrace_scope on_side = optrace_enter_stream(side);
    optrace_fill(row, 4);
    optrace_exit(on_side);
    optrace_device_synchronize();
}

static void race_out_of_a_trace(optrace_stream side)
{
    float host[8] = {0};
    optrace_tensor row = named_row("input");
    optrace_write(row, host, sizeof host);
    optrace_scope trace = optrace_enter_trace("step");
    optrace_fork(optrace_current_stream(), side);
    optrace_tensor shares = optrace_keep(optrace_softmax(row, 0));
    optrace_exit(trace);
    optrace_set_name(shares, "shares");
    optrace_read(shares, host, sizeof host);
}

static void *fill_on_a_new_stream(void *row)
{
    optrace_stream own = optrace_new_stream();
    optrace_scope scope = optrace_enter_stream(own);
    optrace_fill(*(optrace_tensor *)row, 0.1);
    optrace_exit(scope);
    optrace_free_stream(own);
    return NULL;
}

static void race_between_threads(void)
{
    optrace_tensor row = named_row("shared");
    optrace_scope fake = optrace_enter_fake();
    optrace_tensor half = optrace_narrow(row, 0, 4, 4);
    optrace_free(optrace_tanh(row));
    optrace_exit(fake);
    optrace_fill(half, 5);
    pthread_t thread;
    if (pthread_create(&thread, NULL, fill_on_a_new_stream, &row) == 0)
        pthread_join(thread, NULL);
}

static int queue_nothing(const optrace_invocation *call)
{
    (void)call;
    return 0;
}

static void race_between_launches(optrace_stream side)
{
    optrace_kernel look = optrace_define_native_call("look(in t, i32 n)", queue_nothing, NULL);
    optrace_kernel change = optrace_define_native_call("change(out t)", queue_nothing, NULL);
    optrace_tensor row = named_row("launched"), left = optrace_narrow(row, 0, 0, 4);
    optrace_launch(change, 0, NULL, 1, &left);
    optrace_scope on_side = optrace_enter_stream(side);
    optrace_launch(look, 0, NULL, 2, (optrace_tensor[]){left, optrace_scalar_int(1)});
    optrace_exit(on_side);
    optrace_free_kernel(look);
    optrace_free_kernel(change);
}

static void negated(const optrace_expr *in, optrace_expr *out, const void *config)
{
    (void)config;
    out[0] = optrace_expr_neg(in[1]);
}

static void unchanged(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    out[0] = in[0];
}

static void branch(const optrace_value *in, optrace_value *out, const void *config)
{
    optrace_cond(in[0].tensor, unchanged, unchanged, 1, in, 1, out, config);
}

/* The file must have a name for the result, or it would leave out the calls that use it. */
static optrace_tensor made_by_a_batch(void)
{
    optrace_value row = {.tensor = named_row("batch")};
    optrace_write(row.tensor, (float[8]){1}, sizeof(float[8]));
    optrace_function f = optrace_compile("branch", branch, 1, 1), each = optrace_vmap(f, NULL);
    optrace_call(each, &row, &row, NULL, 0);
    optrace_free_function(each);
    optrace_free_function(f);
    return row.tensor;
}

/* The first input gives only its shape, so it is in no race. */
static void race_with_a_formula(optrace_stream side)
{
    optrace_tensor inputs[] = {named_row("unread"), named_row("negated")}, result;
    optrace_fill(inputs[0], 1);
    optrace_copy(inputs[1], made_by_a_batch());
    optrace_scope on_side = optrace_enter_stream(side);
    optrace_pointwise(negated, 2, inputs, 1, &result, NULL);
    optrace_fill(result, 0);
    optrace_exit(on_side);
}

static void order_across_devices(void)
{
    const char *home = optrace_current_device();
    optrace_tensor row = named_row("travelling");
    optrace_fill(row, 1);
    optrace_tensor far =
        optrace_to_device(row, optrace_device_count("opencl") > 1 ? "opencl:1" : home);
    optrace_fill(row, 2);
    optrace_scope parallel = optrace_enter_parallel();
    optrace_fill(far, 3);
    optrace_exit(parallel);
    optrace_copy(row, far);
    optrace_device_synchronize();
}

int main(void)
{
    setenv("POCL_DEVICES", "pthread pthread", 0);
    optrace_set_race_handler(print_race, NULL);
    optrace_scope arena = optrace_enter_arena();
    optrace_stream side = optrace_new_stream();
    order_by_scope_and_query(side);
    order_across_devices();
    race_out_of_a_trace(side);
    race_between_threads();
    race_between_launches(side);
    race_with_a_formula(side);
    optrace_exit(arena);
    return optrace_device_synchronize() != OPTRACE_OK;
}
