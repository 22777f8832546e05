#include "function/replay.h"

#include "function/frame.h"
#include "trace/scalar_log.h"

#include <string.h>

struct replayer {
    struct context *context;
    const struct script *script;
    optrace_value *slots, *lists;
    uint32_t scope_count;
    struct text *why;
};

static optrace_value value_of(const struct replayer *replayer, uint64_t word)
{
    return word_is_slot(word) ? replayer->slots[word - 1] : (optrace_value){.tensor = {word}};
}

static bool answers_equal(enum op_type type, union op_value a, union op_value b)
{
    if (type != TYPE_STRING)
        return a.whole == b.whole;
    return a.string && b.string ? strcmp(a.string, b.string) == 0 : a.string == b.string;
}

static bool note_mismatch(const struct replayer *replayer, uint32_t index, union op_value was,
                          union op_value now)
{
    struct text *why = replayer->why;
    enum op op = replayer->script->calls.items[index].op;
    if (why) {
        ot_script_describe_call(replayer->script, index, why);
        ot_text_add(why, " was ");
        ot_describe_answer(op, was, why);
        ot_text_add(why, " and is now ");
        ot_describe_answer(op, now, why);
    }
    return false;
}

static bool make_call(const struct replayer *replayer, uint32_t index)
{
    const struct script_call *call = &replayer->script->calls.items[index];
    const struct op_info *info = &ot_ops[call->op];
    const uint64_t *at = script_words_of(replayer->script, call);
    union op_value arguments[MAX_OP_PARAMETERS];
    optrace_value *list = replayer->lists;
    for (int i = 0; i < op_input_count(info); i++) {
        enum op_type type = info->parameters[i].type;
        arguments[i] = ot_script_read(type, &at);
        if (ot_type_forms[type].form == FORM_HANDLE) {
            arguments[i].handle = value_of(replayer, arguments[i].handle).tensor.id;
        } else if (ot_type_forms[type].form == FORM_HANDLES) {
            const uint64_t *words = arguments[i].list.items;
            arguments[i].list.items = list;
            for (size_t k = 0; k < arguments[i].list.count; k++)
                *list++ = value_of(replayer, words[k]);
        }
    }
    for (int i = 0; i < info->out_count; i++)
        arguments[op_input_count(info) + i].result =
            &replayer->slots[call->first_result + (uint32_t)i].tensor;
    union op_value result = ot_op_invokers[call->op](arguments);
    if (ot_failed())
        return false;
    if (ot_type_forms[info->returns].form == FORM_HANDLE)
        replayer->slots[call->first_result].tensor.id = result.handle;
    if (!op_answers(call->op))
        return true;
    union op_value answer = ot_script_read(info->returns, &at);
    return answers_equal(info->returns, answer, result) ||
           note_mismatch(replayer, index, answer, result);
}

static bool take_step(const struct replayer *replayer, const struct script_call *call)
{
    for (uint32_t i = 0; i < call->step->inputs; i++)
        replayer->lists[i] =
            value_of(replayer, replayer->script->words.items[call->first_word + i]);
    return call->step->run(replayer->context, call->step, replayer->lists,
                           replayer->slots + call->first_result, replayer->why);
}

/* A name or the like is set for real, in whatever scope. */
static bool is_left_out(const struct context *context, enum op op)
{
    return context->is_on_trial && ot_ops[op].kind == KIND_HOST &&
           ot_ops[op].in_function == IN_FUNCTION_REPEATED;
}

static bool make_calls(const struct replayer *replayer)
{
    struct context *context = replayer->context;
    struct outer_call outer = step_out_of_call(context, 0);
    bool was_replaying = context->is_replaying, ok = true;
    context->is_replaying = true;
    for (uint32_t i = 0; ok && i < replayer->script->calls.count; i++) {
        const struct script_call *call = &replayer->script->calls.items[i];
        context->forced_site = call->site;
        ok = call->step ? take_step(replayer, call)
                        : is_left_out(context, call->op) || make_call(replayer, i);
    }
    /* Scopes that a failure has left open end here, while their callbacks are still left out. */
    while (context->scopes.count > replayer->scope_count)
        optrace_exit((optrace_scope){context->scopes.items[context->scopes.count - 1].id});
    context->is_replaying = was_replaying;
    step_back_into_call(context, outer);
    return ok;
}

static void fill_slots(const struct replayer *replayer, const struct frame *frame,
                       const struct arguments *arguments)
{
    const struct script *script = replayer->script;
    struct scalar_log *log = replayer->context->scalar_log;
    for (uint32_t i = 0; i + 1 < arguments->guarded; i++) {
        const struct argument *argument = &arguments->list[i];
        bool is_input = i < script->inputs;
        optrace_value *slot =
            &replayer->slots[is_input ? i : script->outside.items[i - script->inputs].slot];
        slot->tensor.id = is_input ? frame->in[i].tensor.id : argument->id;
        if (log && argument->kind == HANDLE_TENSOR && !argument->tensor->storage)
            ot_scalar_log_name(log, slot->tensor, i);
    }
}

bool ot_script_replay(struct context *context, const struct script *script,
                      const struct arguments *arguments, optrace_value *out, struct text *why)
{
    uint32_t outputs = script->outputs.count;
    if (outputs)
        memset(out, 0, outputs * sizeof *out);
    struct replayer replayer = {.context = context, .script = script, .why = why};
    replayer.slots =
        ot_alloc(((size_t)script->slot_count + script->longest_list + 1) * sizeof(optrace_value));
    if (!replayer.slots)
        return false;
    replayer.lists = replayer.slots + script->slot_count;
    for (uint32_t i = 0; i < script->inputs; i++)
        replayer.slots[i].tensor.id = arguments->list[i].id;
    struct frame frame;
    bool ok = ot_frame_begin(context, &frame, replayer.slots, script->inputs, outputs);
    if (ok) {
        replayer.scope_count = frame.scope_count;
        fill_slots(&replayer, &frame, arguments);
        ok = make_calls(&replayer);
        for (uint32_t i = 0; ok && i < outputs; i++)
            frame.out[i] = value_of(&replayer, script->outputs.items[i]);
        ot_frame_end(context, &frame, ok ? out : NULL);
    }
    ot_free(replayer.slots);
    return ok && !ot_failed();
}

bool ot_trial_begin(struct context *context, struct trial *trial)
{
    struct scope *scope = ot_scope_enter(context, true);
    if (!scope)
        return false;
    *trial = (struct trial){scope->id, context->dumps, context->is_on_trial, context->observer,
                            context->scalar_log};
    context->ambient.handler = &ot_fake_handler;
    context->ambient.subgraph = 0;
    context->ambient.level = NULL;
    /* A stream that became a branch here would get no wait when the calls are made for real. */
    context->ambient.parallel = 0;
    context->dumps = false;
    context->is_on_trial = true;
    context->observer = NULL;
    context->scalar_log = NULL;
    return true;
}

void ot_trial_end(struct context *context, const struct trial *trial)
{
    ot_scope_exit(context, trial->scope);
    context->dumps = trial->dumped;
    context->is_on_trial = trial->was_on_trial;
    context->observer = trial->observer;
    context->scalar_log = trial->scalar_log;
}

bool ot_script_fits(struct context *context, const struct script *script,
                    const struct arguments *arguments, struct text *why)
{
    optrace_value *out = ot_alloc_zeroed((size_t)script->outputs.count + 1, sizeof *out);
    struct trial trial;
    bool fits = out && ot_trial_begin(context, &trial);
    if (fits) {
        fits = ot_script_replay(context, script, arguments, out, why);
        ot_trial_end(context, &trial);
    }
    ot_free(out);
    if (ot_failed() && why)
        ot_text_printf(why, "a call would now fail: %s", ot_error()->message);
    ot_clear_error();
    return fits;
}
