#include "transform/backward.h"

#include "api/dump.h"
#include "function/capture.h"
#include "transform/sweep.h"

/* A batch between the call and the tape would hide the result from it. */
static struct tape *innermost_tape(const struct context *context)
{
    struct level *level = context->ambient.level;
    while (level && level->rules->kind == LEVEL_DUAL)
        level = level->outer;
    if (level && level->rules->kind == LEVEL_TAPE && !level->is_suspended)
        return (struct tape *)level;
    return NULL;
}

struct tape *ot_tape_to_differentiate(const struct context *context)
{
    struct tape *tape = innermost_tape(context);
    if (!tape)
        ot_fail_with_hint(FAIL_SCOPE_ORDER,
                          "call it inside optrace_enter_grad, with no optrace_vmap between the two",
                          "no gradient scope is open here");
    else if (tape->is_damaged)
        ot_fail_with_hint(FAIL_SCOPE_ORDER, "exit the scope, and compute the result again",
                          "a call in the gradient scope has failed to join the tape");
    return ot_failed() ? NULL : tape;
}

/* The node of a backward pass has the seeds as its inputs, and the gradients as its outputs. Few
 * programs differentiate those, so the pass is taped only then, by running it again. */
static void pull_back_pass(struct sweep *sweep, struct tape_node *node,
                           const optrace_tensor *cotangents, optrace_tensor *gradients)
{
    (void)gradients;
    struct context *context = sweep->context;
    struct seed *seeds = node->subject;
    uint32_t first = sweep->tape->nodes.count;
    for (uint32_t i = 0; i < node->input_count; i++)
        seeds[i].value = node->operands[i].saved
                             ? ot_operand_value(context, &sweep->recomputation, node, i)
                             : NO_TENSOR;
    optrace_tensor *again = ot_alloc_zeroed(node->output_count, sizeof *again);
    uint32_t no_grad = context->ambient.no_grad, inference = context->ambient.inference;
    /* The pauses that matter are those around the first run. */
    context->ambient.no_grad =
        no_grad > sweep->tape->level.depth ? sweep->tape->level.depth : no_grad;
    context->ambient.inference =
        inference > sweep->tape->level.depth ? sweep->tape->level.depth : inference;
    ot_differentiate(context, sweep->tape, node->index, node->input_count, seeds, true, again);
    context->ambient.no_grad = no_grad;
    context->ambient.inference = inference;
    ot_sweep_through(sweep, first, node->output_count, again, cotangents);
    ot_free(again);
}

static void free_seeds(struct tape_node *node)
{
    ot_free(node->subject);
}

static void add_pass_node(struct context *context, struct tape *tape, uint32_t count,
                          const struct seed *seeds, const optrace_tensor *gradients)
{
    static const struct node_kind kind = {pull_back_pass, free_seeds};
    struct tape_node *node =
        ot_tape_add_node(context, tape, &kind, ot_duplicate(seeds, count * sizeof *seeds), count,
                         tape->watched.count);
    for (uint32_t i = 0; node && i < count; i++) {
        if (!seeds[i].value.id)
            continue;
        node->operands[i].form = form_of(tensor_of(seeds[i].value));
        ot_tape_save(context, tape, &node->operands[i], tensor_of(seeds[i].value));
    }
    for (uint32_t i = 0; node && i < tape->watched.count; i++)
        ot_tape_set_output(tape, node, i, tensor_of(gradients[i]));
    tape->is_damaged |= node && ot_failed();
}

bool ot_find_seed(struct tape *tape, optrace_tensor result, optrace_tensor value, struct seed *seed)
{
    const struct tensor *tensor = ot_handle_get(result.id, HANDLE_TENSOR, "result");
    if (!tensor || (value.id && !ot_handle_get(value.id, HANDLE_TENSOR, "seed")))
        return false;
    if (!tensor_is_float(tensor))
        return ot_fail(FAIL_DTYPE, "the result is %s, but only floats have gradients",
                       ot_dtype_name(tensor->dtype));
    ot_tape_set_input(tape, &seed->target, tensor);
    seed->value = value;
    return !value.id || ot_check_broadcasts(value, "seed", &tensor->geometry);
}

static void run_pass(struct context *context, struct tape *tape, const struct backward_call *call,
                     optrace_tensor *gradients)
{
    struct seed *seeds = ot_alloc_zeroed((size_t)call->count + 1, sizeof *seeds);
    if (!seeds)
        return;
    for (uint32_t i = 0; i < call->count; i++)
        if (!ot_find_seed(tape, call->results[i], call->seeds[i], &seeds[i]))
            break;
    bool is_differentiable = !call->is_last && !level_is_paused(context, &tape->level);
    /* A level inside the tape would not see a second run as it sees this one. */
    bool is_taped = is_differentiable && context->ambient.level != &tape->level;
    ot_differentiate(context, tape, tape->nodes.count, call->count, seeds, is_taped, gradients);
    if (is_differentiable && !is_taped && !ot_failed())
        add_pass_node(context, tape, call->count, seeds, gradients);
    ot_free(seeds);
}

/* Its inputs are the results, and then the seeds. */
struct backward_step {
    struct script_step step;
    bool is_last;
};

static bool replay(struct context *context, struct script_step *step, const optrace_value *in,
                   optrace_value *out, struct text *why)
{
    (void)context, (void)why;
    uint32_t count = step->inputs / 2;
    struct backward_call call = {count, &in->tensor, &in[count].tensor,
                                 ((struct backward_step *)step)->is_last};
    ot_backward_from(&call, &out->tensor);
    return !ot_failed();
}

static bool steps_equal(const struct script_step *earlier, const struct script_step *later,
                        struct text *why)
{
    (void)why;
    return earlier->inputs == later->inputs && earlier->outputs == later->outputs;
}

static void free_step(struct script_step *step)
{
    ot_free(step);
}

static void capture_call(struct context *context, const struct backward_call *call,
                         uint32_t outputs, const optrace_tensor *gradients)
{
    struct backward_step *step = ot_alloc(sizeof *step);
    optrace_value *in = ot_alloc_zeroed(2 * (size_t)call->count + 1, sizeof *in);
    if (step && in) {
        *step = (struct backward_step){
            {replay, steps_equal, free_step, .inputs = 2 * call->count, .outputs = outputs},
            call->is_last};
        for (uint32_t i = 0; i < call->count; i++) {
            in[i].tensor = call->results[i];
            in[call->count + i].tensor = call->seeds[i];
        }
        ot_capture_step(context, &step->step, in, (const optrace_value *)gradients);
    } else {
        capture_of(context)->is_broken = true;
        ot_free(step);
    }
    ot_free(in);
}

static void differentiate(struct context *context, const struct backward_call *call,
                          optrace_tensor *gradients)
{
    struct tape *tape = ot_tape_to_differentiate(context);
    if (!tape || !ot_check_pointer(gradients, "gradients"))
        return;
    uint32_t count = tape->watched.count;
    optrace_tensor *made = ot_alloc_zeroed(count, sizeof *made);
    if (made)
        run_pass(context, tape, call, made);
    if (context->observer && context->call_depth == 1 && !ot_failed())
        capture_call(context, call, count, made);
    if (context->dumps && context->call_depth == 1 && !ot_failed())
        ot_dump_results(context, call->count, call->results, count, made);
    if (context->call_depth == 1 && context->ambient.handler->runs_each_call)
        ot_recorder_flush(&context->recorder, NULL);
    if (made && ot_failed())
        ot_drop_values((optrace_value *)made, count);
    for (uint32_t i = 0; i < count; i++)
        gradients[i] = made ? made[i] : NO_TENSOR;
    ot_free(made);
}

void ot_backward_from(const struct backward_call *call, optrace_tensor *gradients)
{
    struct context *context = ot_call_begin(OP_BACKWARD, 0);
    differentiate(context, call, gradients);
    ot_call_end(context);
}

void ot_op_backward(struct context *context, optrace_tensor result, optrace_tensor seed,
                    optrace_tensor *gradients)
{
    const struct tape *tape = innermost_tape(context);
    differentiate(context, &(struct backward_call){1, &result, &seed, false}, gradients);
    for (uint32_t i = 0; ot_failed() && tape && gradients && i < tape->watched.count; i++)
        gradients[i] = NO_TENSOR;
}

int ot_op_watched_count(struct context *context)
{
    const struct tape *tape = innermost_tape(context);
    return tape ? (int)tape->watched.count : 0;
}
