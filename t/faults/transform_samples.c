/* Samples for the ops of gradients and batches, some of which need a scope around them. */
#include "faults/samples.h"

#include "conformance/support.h"

#include <limits.h>
#include <string.h>

static optrace_scope open_scope;
static optrace_function second_function;

static void give_input(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    *out = *in;
}

static void add_second_function(int inputs, int outputs)
{
    second_function = optrace_compile("second", give_input, inputs, outputs);
    ADD_GOOD({.id = second_function.id});
    add_false_handles(second_function.id, CURRENT.id, false);
}

static void add_result_or_seed(bool is_seed)
{
    optrace_tensor live = optrace_empty(OPTRACE_F32, SHAPE(4));
    if (!is_seed)
        open_scope = optrace_enter_grad(1, &live);
    ADD_GOOD({.id = live.id});
    ADD_ODD("a scalar", {.id = optrace_scalar(1).id});
    ADD_ODD("integers", {.id = optrace_empty(OPTRACE_I32, SHAPE(4)).id});
    ADD_ODD("no elements", {.id = optrace_empty(OPTRACE_F32, SHAPE(0)).id});
    add_false_handles(live.id, CURRENT.id, is_seed);
}

bool add_transform_samples(const char *op, const struct parameter *parameter)
{
    static const int zeros[2], far[] = {INT_MAX}, unmapped[] = {OPTRACE_NOT_MAPPED};
    static optrace_tensor room[1];
    if (strcmp(parameter->name, "primal") == 0 || strcmp(parameter->name, "dual") == 0)
        open_scope = optrace_enter_dual();
    if (strcmp(op, "pullback") == 0)
        open_scope = optrace_enter_grad(1, (optrace_tensor[]){optrace_scalar(1)});
    if (strcmp(parameter->name, "backward") == 0 || strcmp(parameter->name, "unpack") == 0) {
        if (strcmp(op, "set_kernel_vjp") == 0)
            add_second_function(4, 2);
        else
            add_second_function(strcmp(op, "custom_vjp") == 0 ? 3 : 1, 1);
        return true;
    }
    switch (parameter->type) {
    case TYPE_UNCHECKED_TENSOR:
        add_result_or_seed(strcmp(parameter->name, "seed") == 0);
        return true;
    case TYPE_GRADIENTS_OUT:
        ADD_GOOD({.pointer = room});
        ADD_BAD("null", "bad_argument", {.pointer = NULL});
        return true;
    case TYPE_POSITIONS:
        ADD_GOOD({.small = 1}, {.pointer = zeros});
        ADD_BAD("one twice", "bad_argument", {.small = 2}, {.pointer = zeros});
        ADD_BAD("one past all", "bad_argument", {.small = 1}, {.pointer = far});
        add_false_lists(zeros, false);
        return true;
    case TYPE_MAPPED_AXES:
        ADD_GOOD({.pointer = zeros});
        ADD_GOOD({.pointer = NULL});
        ADD_BAD("no mapped axis", "bad_argument", {.pointer = unmapped});
        return true;
    default:
        return false;
    }
}

void end_transform_samples(void)
{
    optrace_exit(open_scope);
    optrace_free_function(second_function);
    open_scope.id = second_function.id = 0;
}
