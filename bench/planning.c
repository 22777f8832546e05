/* Records and plans a graph with no device, for planning.sh to count the instructions.
 * Usage: planning                      lists the graphs
 *        planning GRAPH OPS [cuda]     prints the ops that it made, and the plan's launches */
#include "api/call.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STREAMS = 8 };

static optrace_stream streams[STREAMS];

/* It existed before the graph. */
static optrace_tensor input(int64_t rows, int64_t columns)
{
    optrace_scope fake = optrace_enter_fake();
    optrace_tensor t = optrace_empty(OPTRACE_F32, 2, (int64_t[]){rows, columns});
    optrace_exit(fake);
    return t;
}

static optrace_tensor times(optrace_tensor t, double factor)
{
    return optrace_mul(t, optrace_scalar(factor));
}

/* Each adds a round of ops, and gives the tensor that the next round takes. */
typedef optrace_tensor graph_round(optrace_tensor x, int64_t round);

static optrace_tensor chain(optrace_tensor x, int64_t round)
{
    return round % 2 ? optrace_tanh(x) : times(x, 0.5);
}

/* Every value is read twice. */
static optrace_tensor diamonds(optrace_tensor x, int64_t round)
{
    (void)round;
    optrace_tensor left = optrace_exp(x);
    return optrace_sub(left, optrace_abs(x));
}

static optrace_tensor adam(optrace_tensor x, int64_t round)
{
    int64_t size = 1000 + round % 50;
    optrace_tensor weight = input(1, size), gradient = input(1, size);
    optrace_tensor first = input(1, size), second = input(1, size);
    optrace_copy(first, optrace_lerp(first, gradient, optrace_scalar(0.1)));
    optrace_copy(second, optrace_lerp(second, optrace_square(gradient), optrace_scalar(0.001)));
    optrace_tensor scale = optrace_add(optrace_sqrt(times(second, 1.1)), optrace_scalar(1e-8));
    optrace_copy(weight, optrace_sub(weight, optrace_div(times(first, 0.01), scale)));
    return x;
}

static optrace_tensor layers(optrace_tensor x, int64_t round)
{
    (void)round;
    optrace_tensor weight = input(1, 256), bias = input(1, 256);
    optrace_tensor normal = optrace_layer_norm(x, weight, bias, 1e-5);
    optrace_tensor hidden =
        optrace_gelu(optrace_add(optrace_matmul(normal, input(256, 256)), bias));
    return optrace_add(x, optrace_softmax(hidden, 1));
}

static optrace_tensor in_place(optrace_tensor x, int64_t round)
{
    (void)round;
    optrace_copy(x, optrace_tanh(x));
    return x;
}

/* Each op writes another part of one tensor. */
static optrace_tensor slices(optrace_tensor x, int64_t round)
{
    optrace_tensor whole = round ? x : input(1 << 20, 64);
    optrace_fill(optrace_select(whole, 0, round), 1);
    return whole;
}

static optrace_tensor relay(optrace_tensor x, int64_t round)
{
    optrace_stream next = streams[round % STREAMS];
    optrace_wait_stream(next, optrace_current_stream());
    optrace_fork(optrace_current_stream(), next);
    return optrace_tanh(x);
}

static optrace_tensor many_streams(optrace_tensor x, int64_t round)
{
    if (round % 64 == 0)
        optrace_fork(optrace_current_stream(), optrace_new_stream());
    optrace_copy(input(128, 256), optrace_tanh(x));
    return x;
}

static const struct {
    const char *name;
    graph_round *add_round;
} graphs[] = {{"chain", chain},   {"diamonds", diamonds},        {"adam", adam},
              {"layers", layers}, {"in_place", in_place},        {"slices", slices},
              {"relay", relay},   {"many_streams", many_streams}};

/* The script counts the instructions in here. */
__attribute__((noinline)) struct plan *record_and_plan(graph_round *add_round, uint32_t *ops,
                                                       const struct target *target);

struct plan *record_and_plan(graph_round *add_round, uint32_t *ops, const struct target *target)
{
    struct context *context = current_context();
    const struct scope *scope = ot_scope_enter_planning(context);
    optrace_scope planning = {scope ? scope->id : 0}, arena = optrace_enter_arena();
    optrace_tensor x = input(128, 256);
    for (int64_t round = 0; context->recorder.bindings.calls.count < *ops && !ot_failed(); round++)
        x = add_round(x, round);
    optrace_keep(x);
    optrace_exit(arena);
    *ops = context->recorder.bindings.calls.count;
    struct plan *plan = ot_recorder_plan(&context->recorder, target);
    optrace_exit(planning);
    return plan;
}

static int run(graph_round *add_round, uint32_t ops, const struct target *target)
{
    optrace_scope arena = optrace_enter_arena();
    for (int i = 0; i < STREAMS; i++)
        streams[i] = optrace_new_stream();
    struct plan *plan = record_and_plan(add_round, &ops, target);
    if (plan)
        printf("%u %u\n", ops, plan->launches.count + plan->products.count);
    else
        fprintf(stderr, "planning: %s\n", optrace_error()->message);
    ot_plan_free(plan);
    optrace_exit(arena);
    return !plan;
}

int main(int argc, char **argv)
{
    struct target target = ot_typical_target(argc > 3 ? DIALECT_CUDA : DIALECT_OPENCL);
    for (size_t i = 0; i < COUNT_OF(graphs); i++) {
        if (argc == 1)
            puts(graphs[i].name);
        else if (argc > 2 && strcmp(argv[1], graphs[i].name) == 0)
            return run(graphs[i].add_round, (uint32_t)strtoul(argv[2], NULL, 10), &target);
    }
    if (argc > 1)
        fprintf(stderr, "usage: planning [GRAPH OPS [cuda]]\n");
    return argc > 1 ? 2 : 0;
}
