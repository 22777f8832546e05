/* Every public function gets odd and bad values in each argument in turn, while its other arguments
 * are good. The functions come from the op table, and the values from samples.c.
 * A trace that holds an accepted call is never run, so no kernel is built. */
#include "conformance/support.h"
#include "faults/calls.h"

#include <stdio.h>

enum { MAX_GUESSES = 4000 };

enum mode { IN_TRACE, IN_FAKE, EAGER, AFTER_ERROR };
static const char *const mode_names[] = {"in a trace", "in a fake scope", "eagerly",
                                         "after an error"};

/* A sample's number for each parameter. */
struct choice {
    int of[MAX_OP_PARAMETERS];
};

struct reply {
    bool gave_failure;
    optrace_status status;
    char kind[64], message[256];
    bool has_hint;
};

static struct samples samples[MAX_OP_PARAMETERS];
static int64_t call_count;

static void set_an_error(void)
{
    optrace_neg((optrace_tensor){0});
}

struct attempt {
    const struct public_call *op;
    struct choice choice;
    enum mode mode;
    union slot result;
    bool gave_failure;
};

/* The samples are made afresh, since a call may free them. */
static void make_call(struct attempt *attempt)
{
    const struct public_call *op = attempt->op;
    const struct sample *chosen[MAX_OP_PARAMETERS];
    for (int i = 0; i < op->parameter_count; i++) {
        make_samples(op->name, &op->parameters[i], &samples[i]);
        chosen[i] = &samples[i].items[attempt->choice.of[i]];
    }
    if (optrace_error())
        tap_ok(false, "samples can be made: %s", optrace_error()->message);
    if (attempt->mode == AFTER_ERROR)
        set_an_error();
    attempt->gave_failure = op->call(chosen, &attempt->result) || !optrace_error();
    call_count++;
}

static optrace_expr call_in_handler(const optrace_expr_call *call, void *argument)
{
    struct attempt *attempt = argument;
    formula_setting.call = call;
    make_call(attempt);
    return (optrace_expr){attempt->result.id};
}

static void call_in_formula(const optrace_expr *in, optrace_expr *out, const void *attempt)
{
    formula_setting = (struct formula_setting){in[0], in[1], in[2], formula_setting.real, NULL};
    optrace_scope handler = optrace_enter_expr_handler(call_in_handler, (void *)attempt);
    *out = optrace_expr_const(1);
    optrace_exit(handler);
}

/* A scalar op's mistake may show only when its formula is applied. */
static void make_scalar_call(struct attempt *attempt)
{
    optrace_tensor result, inputs[] = {optrace_empty(OPTRACE_F32, SHAPE(4, 4)),
                                       optrace_empty(OPTRACE_I64, SHAPE(4, 4)),
                                       optrace_empty(OPTRACE_BOOL, SHAPE(4, 4))};
    optrace_pointwise(call_in_formula, LIST_LENGTH(inputs), inputs, 1, &result, attempt);
}

static struct reply try_call(const struct public_call *op, struct choice choice, enum mode mode)
{
    optrace_scope arena = optrace_enter_arena(), catcher = optrace_enter_catch_warnings();
    optrace_scope scope = {0};
    ot_warn("for optrace_warning to give");
    if (mode != EAGER)
        scope = mode == IN_FAKE ? optrace_enter_fake() : optrace_enter_trace(NULL);
    struct attempt attempt = {.op = op, .choice = choice, .mode = mode};
    if (op->returns == TYPE_EXPR)
        make_scalar_call(&attempt);
    else
        make_call(&attempt);
    struct reply reply = {.gave_failure = attempt.gave_failure};
    const optrace_diagnostic *error = optrace_error();
    if (error) {
        reply.status = error->status;
        reply.has_hint = error->hint && *error->hint;
        snprintf(reply.kind, sizeof reply.kind, "%s", error->kind);
        snprintf(reply.message, sizeof reply.message, "%s", error->message);
    }
    set_an_error();
    if (op->returns == TYPE_SCOPE)
        optrace_exit((optrace_scope){attempt.result.id});
    else if (op->returns == TYPE_FUNCTION)
        optrace_free_function((optrace_function){attempt.result.id});
    else if (op->returns == TYPE_USER_KERNEL)
        optrace_free_kernel((optrace_kernel){attempt.result.id});
    else if (op->returns == TYPE_SAFETENSORS)
        optrace_free_safetensors((optrace_safetensors){attempt.result.id});
    else if (op->returns == TYPE_DLPACK || op->returns == TYPE_DLPACK_VERSIONED)
        delete_dlpack(attempt.result.pointer, op->returns == TYPE_DLPACK_VERSIONED);
    end_samples();
    optrace_exit(scope);
    optrace_exit(catcher);
    optrace_exit(arena);
    optrace_clear_error();
    return reply;
}

static bool next_good_choice(const struct public_call *op, struct choice *choice)
{
    for (int i = 0; i < op->parameter_count; i++) {
        if (++choice->of[i] < samples[i].count && samples[i].items[choice->of[i]].verdict == GOOD)
            return true;
        choice->of[i] = 0;
    }
    return false;
}

static bool find_good_choice(const struct public_call *op, struct choice *choice)
{
    struct reply reply;
    for (int guesses = 0; (reply = try_call(op, *choice, IN_TRACE)).status; guesses++) {
        if (guesses == MAX_GUESSES || !next_good_choice(op, choice)) {
            tap_note("it takes no mixture of good samples; the last gave %s", reply.message);
            return false;
        }
    }
    return true;
}

static bool names_op(const struct reply *reply, const char *op)
{
    char start[64];
    return strncmp(reply->message, start,
                   (size_t)snprintf(start, sizeof start, "optrace_%s:", op)) == 0;
}

/* Null if nothing is wrong with it. */
static const char *fault_of(const struct reply *reply, const struct sample *sample,
                            const struct public_call *op, enum mode mode)
{
    bool is_bad = sample->verdict == BAD || (sample->verdict == BAD_IF_REAL && mode != IN_FAKE);
    if (!reply->status)
        return is_bad ? "is accepted" : NULL;
    if (reply->status == OPTRACE_ERROR_INTERNAL || reply->status == OPTRACE_ERROR_DEVICE)
        return "is not caught in time";
    if (!reply->gave_failure)
        return "gives a result and an error";
    if (!names_op(reply, op->name) || !reply->has_hint)
        return "gets a message without the function, or no hint";
    bool needs_device = mode == IN_FAKE && reply->status == OPTRACE_ERROR_SCOPE;
    if (is_bad && sample->kind && strcmp(reply->kind, sample->kind) != 0 && !needs_device)
        return "gets another kind of error";
    return NULL;
}

static bool try_sample(const struct public_call *op, struct choice choice, int position)
{
    struct sample sample = samples[position].items[choice.of[position]];
    for (enum mode mode = IN_TRACE; mode <= (sample.verdict >= BAD ? EAGER : IN_FAKE); mode++) {
        struct reply reply = try_call(op, choice, mode);
        const char *fault = fault_of(&reply, &sample, op, mode);
        if (fault) {
            tap_note("%s as '%s' %s %s: %s %s", sample.name, op->parameters[position].name, fault,
                     mode_names[mode], reply.kind, reply.message);
            return false;
        }
    }
    return true;
}

static bool keeps_first_error(const struct public_call *op, struct choice good)
{
    if (strcmp(op->name, "clear_error") == 0)
        return true;
    struct reply reply = try_call(op, good, AFTER_ERROR);
    bool passed = strcmp(reply.kind, "null_handle") == 0 && names_op(&reply, "neg") &&
                  (reply.gave_failure || op->runs_after_errors);
    if (!passed)
        tap_note("it works after an error, or loses that error: %s", reply.message);
    return passed;
}

static void test_op(const struct public_call *op)
{
    struct choice good = {0};
    memset(samples, 0, sizeof samples);
    bool is_usable = find_good_choice(op, &good);
    for (int i = 0; i < op->parameter_count; i++) {
        if (samples[i].count == 0) {
            tap_note("samples.c lacks the type of '%s' of optrace_%s", op->parameters[i].name,
                     op->name);
            tap_skip("only null was tried for it");
            return;
        }
    }
    bool passed = is_usable && keeps_first_error(op, good);
    for (int i = 0; is_usable && i < op->parameter_count; i++) {
        struct choice choice = good;
        for (choice.of[i] = 0; choice.of[i] < samples[i].count; choice.of[i]++)
            passed = try_sample(op, choice, i) && passed;
    }
    tap_ok(passed, "optrace_%s", op->name);
}

static bool is_in_this_build(const struct public_call *op)
{
#ifndef HAVE_DLPACK
    if (strstr(op->name, "dlpack"))
        return false;
#endif
    return is_for_this_back_end(op->name);
}

int main(void)
{
    start_on_device();
    optrace_set_race_handler(ignore_race, NULL);
    start_native_samples();
    for (const struct public_call *op = public_calls; op->name; op++)
        if (is_in_this_build(op) && strcmp(op->name, "set_error") != 0) /* which cannot succeed */
            test_op(op);
    stop_native_samples();
    optrace_tensor t = vector(1);
    bool works = holds(t, 1);
    optrace_free(t);
    optrace_device_synchronize();
    optrace_empty_cache();
    expect(works && optrace_counter("held_bytes") == 0,
           "after %d calls the library works, and holds no memory", (int)call_count);
    return tap_done();
}
