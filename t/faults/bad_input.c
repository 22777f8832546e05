/* Every public function gets odd and bad values in each argument in turn, while its other arguments
 * are good. The functions come from the op table, and the values from samples.c.
 * A trace that holds an accepted call is never run, so no kernel is built. */
#include "conformance/support.h"
#include "faults/calls.h"

#include <stdio.h>

enum { MOST_GUESSES = 4000 };

enum mode { IN_TRACE, IN_FAKE, EAGER, AFTER_ERROR };
static const char *const mode_names[] = {"in a trace", "in a fake scope", "eagerly",
                                         "after an error"};

/* A sample's number for each parameter. */
struct choice {
    int of[MOST_OP_PARAMETERS];
};

struct reply {
    bool gave_failure;
    optrace_status status;
    char kind[64], message[256];
    bool has_hint;
};

static struct samples samples[MOST_OP_PARAMETERS];
static int64_t call_count;

static void set_an_error(void)
{
    optrace_neg((optrace_tensor){0});
}

/* The samples are made afresh, since a call may free them. */
static struct reply try_call(enum op op, struct choice choice, enum mode mode)
{
    const struct op_info *info = &ot_ops[op];
    optrace_scope arena = optrace_enter_arena(), scope = {0};
    if (mode != EAGER)
        scope = mode == IN_FAKE ? optrace_enter_fake() : optrace_enter_trace(NULL);
    const struct sample *chosen[MOST_OP_PARAMETERS];
    for (int i = 0; i < info->parameter_count; i++) {
        make_samples(&info->parameters[i], &samples[i]);
        chosen[i] = &samples[i].items[choice.of[i]];
    }
    if (optrace_error())
        tap_ok(false, "samples can be made %s: %s", mode_names[mode], optrace_error()->message);
    if (mode == AFTER_ERROR)
        set_an_error();
    union slot result = {0};
    struct reply reply = {.gave_failure = public_calls[op].call(chosen, &result)};
    const optrace_diagnostic *error = optrace_error();
    if (error) {
        reply.status = error->status;
        reply.has_hint = error->hint && *error->hint;
        snprintf(reply.kind, sizeof reply.kind, "%s", error->kind);
        snprintf(reply.message, sizeof reply.message, "%s", error->message);
    }
    call_count++;
    set_an_error();
    if (info->returns == TYPE_SCOPE)
        optrace_exit((optrace_scope){result.id});
    end_samples();
    optrace_exit(scope);
    optrace_exit(arena);
    optrace_clear_error();
    return reply;
}

static bool next_good_choice(const struct op_info *info, struct choice *choice)
{
    for (int i = 0; i < info->parameter_count; i++) {
        if (++choice->of[i] < samples[i].count && samples[i].items[choice->of[i]].verdict == GOOD)
            return true;
        choice->of[i] = 0;
    }
    return false;
}

static bool find_good_choice(enum op op, struct choice *choice)
{
    struct reply reply;
    for (int guesses = 0; (reply = try_call(op, *choice, IN_TRACE)).status; guesses++) {
        if (guesses == MOST_GUESSES || !next_good_choice(&ot_ops[op], choice)) {
            tap_note("it takes no mixture of good samples; the last gave %s", reply.message);
            return false;
        }
    }
    return true;
}

static bool names_op(const struct reply *reply, const char *op)
{
    char start[64];
    return strncmp(reply->message, start, (size_t)snprintf(start, sizeof start, "optrace_%s:", op)) ==
           0;
}

/* Null if nothing is wrong with it. */
static const char *fault_of(const struct reply *reply, const struct sample *sample, enum op op,
                            enum mode mode)
{
    if (!reply->status)
        return sample->verdict == BAD ? "is accepted" : NULL;
    if (reply->status == OPTRACE_ERROR_INTERNAL || reply->status == OPTRACE_ERROR_DEVICE)
        return "is not caught in time";
    if (!reply->gave_failure)
        return "gives a result and an error";
    if (!names_op(reply, ot_ops[op].name) || !reply->has_hint)
        return "gets a message without the function, or no hint";
    bool needs_device = mode == IN_FAKE && reply->status == OPTRACE_ERROR_SCOPE;
    if (sample->verdict == BAD && sample->kind && strcmp(reply->kind, sample->kind) != 0 &&
        !needs_device)
        return "gets another kind of error";
    return NULL;
}

static bool try_sample(enum op op, struct choice choice, int position)
{
    struct sample sample = samples[position].items[choice.of[position]];
    for (enum mode mode = IN_TRACE; mode <= (sample.verdict == BAD ? EAGER : IN_FAKE); mode++) {
        struct reply reply = try_call(op, choice, mode);
        const char *fault = fault_of(&reply, &sample, op, mode);
        if (fault) {
            tap_note("%s as '%s' %s %s: %s %s", sample.name, ot_ops[op].parameters[position].name,
                     fault, mode_names[mode], reply.kind, reply.message);
            return false;
        }
    }
    return true;
}

static bool keeps_first_error(enum op op, struct choice good)
{
    if (op == OP_CLEAR_ERROR)
        return true;
    struct reply reply = try_call(op, good, AFTER_ERROR);
    bool passed = strcmp(reply.kind, "null_handle") == 0 && names_op(&reply, "neg") &&
                  (reply.gave_failure || public_calls[op].runs_after_errors);
    if (!passed)
        tap_note("it works after an error, or loses that error: %s", reply.message);
    return passed;
}

static void test_op(enum op op)
{
    const struct op_info *info = &ot_ops[op];
    struct choice good = {0};
    memset(samples, 0, sizeof samples);
    bool is_usable = find_good_choice(op, &good);
    for (int i = 0; i < info->parameter_count; i++) {
        if (samples[i].count == 0) {
            tap_note("samples.c lacks the type of '%s' of optrace_%s", info->parameters[i].name,
                     info->name);
            tap_skip("only null was tried for it");
            return;
        }
    }
    bool passed = is_usable && keeps_first_error(op, good);
    for (int i = 0; is_usable && i < info->parameter_count; i++) {
        struct choice choice = good;
        for (choice.of[i] = 0; choice.of[i] < samples[i].count; choice.of[i]++)
            passed = try_sample(op, choice, i) && passed;
    }
    tap_ok(passed, "optrace_%s", info->name);
}

int main(void)
{
    start_on_device();
    for (enum op op = 0; op < OP_COUNT; op++)
        if (public_calls[op].call && op != OP_SET_ERROR) /* which cannot succeed */
            test_op(op);
    optrace_tensor t = vector(1);
    bool works = holds(t, 1);
    optrace_free(t);
    optrace_empty_cache();
    expect(works && optrace_counter("held_bytes") == 0,
           "after %d calls the library works, and holds no memory", (int)call_count);
    return tap_done();
}
