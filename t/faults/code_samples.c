/* Samples for the ops that take the program's own code: functions, formulas, kernels and states. */
#include "faults/samples.h"

#include "conformance/support.h"

#include <limits.h>
#include <string.h>

struct formula_setting formula_setting;

static optrace_kernel live_kernel;
static optrace_function live_function;

static const char kernel_signature[] = "f(in f32 a, out f32 b)";
static const char kernel_source[] = "kernel void f(global float *a, global float *b) {}";

static int do_nothing(const optrace_invocation *invocation)
{
    (void)invocation;
    return 0;
}

static void give_input(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)config;
    *out = *in;
}

static void give_false(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)in, (void)config;
    out->tensor = optrace_scalar_int(0);
}

static void give_nothing(const optrace_value *in, optrace_value *out, const void *config)
{
    (void)in, (void)out, (void)config;
}

static void negate(const optrace_expr *in, optrace_expr *out, const void *config)
{
    (void)config;
    *out = optrace_expr_neg(*in);
}

static void set_no_output(const optrace_expr *in, optrace_expr *out, const void *config)
{
    (void)in, (void)out, (void)config;
}

static optrace_expr forward(const optrace_expr_call *call, void *user)
{
    (void)user;
    return optrace_expr_forward(call);
}

static void add_kernels(bool takes_null)
{
    optrace_kernel freed = optrace_define_native_call("g(in a)", do_nothing, NULL);
    optrace_free_kernel(freed);
    live_kernel = optrace_define_portable_kernel(kernel_signature, kernel_source);
    ADD_GOOD({.id = live_kernel.id});
    ADD_BAD("a freed one", "stale_handle", {.id = freed.id});
    add_false_handles(live_kernel.id, CURRENT.id, takes_null);
}

static void add_functions(bool takes_null)
{
    optrace_function freed = optrace_compile(NULL, give_input, 1, 1);
    optrace_free_function(freed);
    live_function = optrace_compile("sample", give_input, 1, 1);
    ADD_GOOD({.id = live_function.id});
    ADD_BAD("a freed one", "stale_handle", {.id = freed.id});
    add_false_handles(live_function.id, CURRENT.id, takes_null);
}

static void add_values(void)
{
    optrace_tensor live = optrace_empty(OPTRACE_F32, SHAPE(4)), freed = optrace_scalar(1);
    optrace_free(freed);
    ADD_GOOD({.pointer = pair_of(live.id, 0)});
    ADD_ODD("a stream", {.pointer = pair_of(CURRENT.id, 0)});
    ADD_ODD("an event", {.pointer = pair_of(optrace_new_event().id, 0)});
    ADD_ODD("a size", {.pointer = pair_of(optrace_sym_const(-1).id, 0)});
    ADD_BAD("no list", "bad_argument", {.pointer = NULL});
    ADD_BAD("a null value", "null_handle", {.pointer = pair_of(0, 0)});
    ADD_BAD("a freed value", "stale_handle", {.pointer = pair_of(freed.id, 0)});
    ADD_BAD("a small number", "forged_handle", {.pointer = pair_of(12345, 0)});
    ADD_BAD("all ones", "forged_handle", {.pointer = pair_of(UINT64_MAX, 0)});
}

static void add_exprs(void)
{
    ADD_GOOD({.id = formula_setting.real.id});
    ADD_GOOD({.id = formula_setting.whole.id});
    ADD_GOOD({.id = formula_setting.truth.id});
    ADD_BAD("null", "null_handle", {.id = 0});
    ADD_BAD("another formula's", NULL, {.id = formula_setting.stale.id});
    ADD_BAD("one not yet made", NULL, {.id = formula_setting.real.id + 100});
    ADD_BAD("a tensor", NULL, {.id = optrace_scalar(1).id});
}

static void add_indices(void)
{
    uint64_t whole = formula_setting.whole.id;
    ADD_GOOD({.small = 2}, {.pointer = pair_of(whole, whole)});
    ADD_BAD("a float", "bad_dtype", {.small = 2},
            {.pointer = pair_of(whole, formula_setting.real.id)});
    ADD_BAD("a null one", "null_handle", {.small = 2}, {.pointer = pair_of(whole, 0)});
    ADD_BAD("too few", NULL, {.small = 1}, {.pointer = pair_of(whole, whole)});
    add_false_lists(pair_of(whole, whole), true);
}

static bool is_one_of(const char *name, const char *words)
{
    const char *found = strstr(words, name);
    return found && found[-1] == ' ' && found[strlen(name)] == ' ';
}

/* The sample callbacks take one value and give one, so no other count is harmless. */
static bool add_by_name(const char *op, const struct parameter *parameter)
{
    if (parameter->type == TYPE_INT && is_one_of(parameter->name, " inputs outputs count ")) {
        ADD_GOOD({.small = 1});
        ADD_BAD("a negative one", "bad_argument", {.small = -1});
        ADD_BAD("the largest", "limit", {.small = INT_MAX});
        return true;
    }
    if (is_one_of(parameter->name, " shifts ")) {
        static const int64_t shifts[][2] = {{1, -1}, {INT64_MAX, INT64_MIN}};
        ADD_GOOD({.small = 2}, {.pointer = shifts[0]});
        ADD_ODD("the farthest", {.small = 2}, {.pointer = shifts[1]});
        add_false_lists(shifts[0], true);
        return true;
    }
    if (parameter->type == TYPE_STRING && is_one_of(parameter->name, " signature "))
        ADD_GOOD({.pointer = kernel_signature});
    if (parameter->type == TYPE_STRING && is_one_of(parameter->name, " source opencl cuda "))
        ADD_GOOD({.pointer = kernel_source});
    if (parameter->type == TYPE_STRING && is_one_of(op, " state enter_state enter_level ")) {
        optrace_define_state("sample", 0, NULL, NULL);
        ADD_GOOD({.pointer = "sample"});
    }
    return false;
}

bool add_code_samples(const char *op, const struct parameter *parameter)
{
    static uint64_t room[8];
    switch (parameter->type) {
    case TYPE_USER_KERNEL:
        add_kernels(parameter->takes_null);
        return true;
    case TYPE_FUNCTION:
        add_functions(parameter->takes_null);
        return true;
    case TYPE_VALUES_IN:
        add_values();
        return true;
    case TYPE_EXPR:
        add_exprs();
        return true;
    case TYPE_EXPRS:
        add_indices();
        return true;
    case TYPE_FORMULA_STYLE:
        add_choices(OPTRACE_FORMULA_EXPRESSION, OPTRACE_FORMULA_LINES);
        return true;
    case TYPE_BODY:
    case TYPE_BRANCH:
        ADD_GOOD(FUNCTION(is_one_of(parameter->name, " condition ") ? give_false : give_input));
        ADD(parameter->type == TYPE_BRANCH ? BAD : ODD, "one with no result", "null_handle",
            FUNCTION(give_nothing));
        break;
    case TYPE_FORMULA:
        ADD_GOOD(FUNCTION(negate));
        ADD_BAD("one with no result", "null_handle", FUNCTION(set_no_output));
        break;
    case TYPE_CALLBACK:
        ADD_GOOD(FUNCTION(do_nothing));
        break;
    case TYPE_EXPR_HANDLER:
        ADD_GOOD(FUNCTION(forward));
        break;
    case TYPE_EXPR_CALL:
        ADD_GOOD({.pointer = formula_setting.call});
        ADD_BAD("one of the program's", "bad_argument", {.pointer = room});
        break;
    case TYPE_VALUES_OUT:
        ADD_GOOD({.pointer = room});
        break;
    case TYPE_TENSORS_OUT:
        ADD_GOOD({.small = 1}, {.pointer = room});
        ADD_BAD("no results", "bad_argument", {.small = 0}, {.pointer = room});
        ADD_BAD("the most results", "limit", {.small = INT_MAX}, {.pointer = room});
        ADD_BAD("no list", "bad_argument", {.small = 1}, {.pointer = NULL});
        return true;
    case TYPE_TENSOR_OUT: /* The two of topk must differ. */
        ADD_GOOD({.pointer = (optrace_tensor *)room + (strcmp(parameter->name, "indices") == 0)});
        ADD_BAD("null", "bad_argument", {.pointer = NULL});
        return true;
    case TYPE_TEXT_OUT:
        ADD_GOOD({.pointer = room}, {.bytes = sizeof room});
        ADD_ODD("no room", {.pointer = NULL}, {.bytes = 0});
        ADD_BAD("null", "bad_argument", {.pointer = NULL}, {.bytes = 1});
        return true;
    case TYPE_RACE_HANDLER:
        ADD_GOOD(FUNCTION(ignore_race));
        return true;
    case TYPE_STATE_CALLBACK:
    case TYPE_POINTER:
    case TYPE_CALL_SITE:
        ADD_GOOD({.pointer = NULL});
        return true;
    case TYPE_BYTE_COUNT:
        ADD_GOOD({.bytes = 0});
        ADD(BAD_IF_REAL, "the most bytes", NULL, {.bytes = SIZE_MAX});
        return true;
    default:
        return add_file_samples(op, parameter) || add_by_name(op, parameter);
    }
    ADD(parameter->takes_null ? ODD : BAD, "null", "bad_argument", {.pointer = NULL});
    return true;
}

void end_code_samples(void)
{
    optrace_free_kernel(live_kernel);
    optrace_free_function(live_function);
    live_kernel.id = live_function.id = 0;
    end_file_samples();
}
