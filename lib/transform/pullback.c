/* optrace_pullback: a backward pass that runs after its gradient scope has ended. */
#include "api/dump.h"
#include "function/capture.h"
#include "transform/backward.h"
#include "transform/functions.h"
#include "transform/sweep.h"

struct pullback {
    struct closure closure;
    atomic_uint references;
    struct tape *tape;
    uint32_t end, count; /* nodes and seeds */
    struct seed seeds[]; /* only their targets */
};

static void release_pullback(struct closure *closure)
{
    struct pullback *pullback = (struct pullback *)closure;
    if (atomic_fetch_sub(&pullback->references, 1) > 1)
        return;
    ot_tape_release(pullback->tape);
    ot_free(pullback);
}

static void run_pass(struct context *context, const struct pullback *pullback,
                     const optrace_value *in, optrace_value *out)
{
    struct seed *seeds = ot_alloc_zeroed((size_t)pullback->count + 1, sizeof *seeds);
    for (uint32_t i = 0; i < pullback->count && !ot_failed(); i++) {
        seeds[i] = (struct seed){pullback->seeds[i].target, in[i].tensor};
        if (ot_handle_get(in[i].tensor.id, HANDLE_TENSOR, "in"))
            ot_check_broadcasts(in[i].tensor, "cotangent", &seeds[i].target.form.geometry);
    }
    const struct scope *scope = ot_tape_open(context, pullback->tape);
    if (scope) {
        uint64_t id = scope->id;
        /* The tape knows its scalars by their numbers in another log. */
        struct scalar_log *log = context->scalar_log;
        context->scalar_log = NULL;
        ot_differentiate(context, pullback->tape, pullback->end, pullback->count, seeds, false,
                         (optrace_tensor *)out);
        context->scalar_log = log;
        ot_scope_exit(context, id);
    }
    ot_free(seeds);
}

struct pullback_step {
    struct script_step step;
    struct pullback *pullback;
};

static void call_pullback(struct pullback *pullback, const optrace_value *in, optrace_value *out);

static bool replay(struct context *context, struct script_step *step, const optrace_value *in,
                   optrace_value *out, struct text *why)
{
    (void)context, (void)why;
    call_pullback(((struct pullback_step *)step)->pullback, in, out);
    return !ot_failed();
}

static bool steps_equal(const struct script_step *earlier, const struct script_step *later,
                        struct text *why)
{
    (void)why;
    return ((const struct pullback_step *)earlier)->pullback ==
           ((const struct pullback_step *)later)->pullback;
}

static void release_step(struct script_step *step)
{
    release_pullback(&((struct pullback_step *)step)->pullback->closure);
    ot_free(step);
}

/* The next call of a function has another tape, so the step serves only a branch or a loop. */
static void capture_call(struct context *context, struct pullback *pullback,
                         const optrace_value *in, const optrace_value *out)
{
    ot_keep_body_running(context);
    struct pullback_step *step = ot_alloc(sizeof *step);
    if (!step)
        return;
    pullback->references++;
    *step = (struct pullback_step){{replay, steps_equal, release_step, .inputs = pullback->count,
                                    .outputs = pullback->tape->watched.count, .needs_host = true},
                                   pullback};
    ot_capture_step(context, &step->step, in, out);
}

static void call_pullback(struct pullback *pullback, const optrace_value *in, optrace_value *out)
{
    struct context *context = ot_call_begin(OP_CALL, 0);
    uint32_t outputs = pullback->tape->watched.count;
    for (uint32_t i = 0; i < outputs; i++)
        out[i].tensor = NO_TENSOR;
    run_pass(context, pullback, in, out);
    if (context->observer && !ot_failed())
        capture_call(context, pullback, in, out);
    if (context->dumps && context->call_depth == 1 && !ot_failed())
        ot_dump_results(context, pullback->count, (const optrace_tensor *)in, outputs,
                        (optrace_tensor *)out);
    if (ot_failed())
        ot_drop_values(out, outputs);
    ot_call_end(context);
}

static void pullback_body(const optrace_value *in, optrace_value *out, const void *call)
{
    ot_begin_derived_body(call);
    call_pullback((struct pullback *)ot_closure_of_call(call), in, out);
}

optrace_function ot_op_pullback(struct context *context, int count, const optrace_tensor *results)
{
    struct tape *tape = ot_tape_to_differentiate(context);
    struct pullback *pullback =
        tape ? ot_alloc_zeroed(1, sizeof *pullback + (size_t)count * sizeof *pullback->seeds)
             : NULL;
    if (!pullback)
        return (optrace_function){0};
    tape->references++;
    *pullback = (struct pullback){{release_pullback}, 1, tape, tape->nodes.count, (uint32_t)count};
    for (int i = 0; i < count && !ot_failed(); i++)
        ot_find_seed(tape, results[i], NO_TENSOR, &pullback->seeds[i]);
    optrace_function made = {0};
    if (!ot_failed())
        made = ot_op_compile(context, "pullback", pullback_body, count, (int)tape->watched.count);
    if (made.id)
        ot_function_set_closure(made, &pullback->closure);
    else
        release_pullback(&pullback->closure);
    return made;
}
