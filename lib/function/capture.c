#include "function/capture.h"

#include "core/hash_table.h"
#include "core/settings.h"
#include "trace/sym.h"

#include <stdio.h>

enum { MAX_LISTED_BREAKS = 64 };

static void refuse_in_subgraph(const struct capture *capture, const struct graph_break *found)
{
    const struct break_info *info = &ot_breaks[found->kind];
    char place[PLACE_BYTES];
    ot_site_describe(found->site, place);
    ot_fail_with_hint(found->kind == BREAK_OUTER_HANDLE ? FAIL_OUTER_CHANGE : FAIL_GRAPH_BREAK,
                      "such a body only computes its results: make this call before or after it",
                      "optrace_%s at %s %s, which a body of %s may not do", ot_ops[found->op].name,
                      place, info->cause, capture->subgraph_of);
}

bool ot_list_break(struct break_list *breaks, const struct graph_break *found)
{
    for (uint32_t i = 0; i < breaks->list.count; i++)
        if (breaks->list.items[i].site == found->site)
            return false;
    if (breaks->list.count < MAX_LISTED_BREAKS)
        (void)ARRAY_PUSH(breaks->list, *found);
    return true;
}

static void break_capture(const struct context *context, struct capture *capture,
                          const struct graph_break *found)
{
    capture->is_broken = true;
    if (capture->subgraph_of) {
        refuse_in_subgraph(capture, found);
        return;
    }
    if (ot_list_break(&capture->breaks, found) && found->kind >= BREAK_WRITE &&
        log_enabled(LOG_BREAKS)) {
        char place[PLACE_BYTES];
        ot_site_describe(found->site, place);
        ot_log("the body of '%s' must run on every call: optrace_%s at %s %s (%s); %s",
               context->trace_name, ot_ops[found->op].name, place, ot_breaks[found->kind].cause,
               ot_breaks[found->kind].kind, ot_breaks[found->kind].hint);
    }
}

static void see_break(struct context *context, const struct graph_break *found)
{
    break_capture(context, capture_of(context), found);
}

static void stop_at(struct context *context, enum break_kind kind)
{
    see_break(context, &(struct graph_break){kind, context->origin.op, context->origin.site});
}

static uint32_t add_slot(struct capture *capture, uint64_t id, bool was_made)
{
    uint32_t *slot = ARRAY_PUSH(capture->handles, (struct captured_handle){id, was_made})
                         ? index_map_at(&capture->slots_by_id, id)
                         : NULL;
    return slot ? *slot = capture->script->slot_count++ : NO_INDEX;
}

static uint32_t known_slot(struct capture *capture, uint64_t id)
{
    const uint32_t *slot = index_map_at(&capture->slots_by_id, id);
    return slot ? *slot : NO_INDEX;
}

static uint64_t word_for(struct capture *capture, uint64_t id, call_site site)
{
    if (!id || sym_is_constant(id))
        return id;
    uint32_t slot = known_slot(capture, id);
    if (slot == NO_INDEX) {
        slot = add_slot(capture, id, false);
        (void)ARRAY_PUSH(capture->script->outside, (struct outside_handle){id, slot, site});
    }
    return (uint64_t)slot + 1;
}

static void add_handle(struct capture *capture, uint64_t id, call_site site)
{
    uint64_t word = word_for(capture, id, site);
    (void)ARRAY_PUSH(capture->script->words, word);
}

bool ot_is_outer_handle(struct capture *capture, uint64_t id)
{
    uint32_t slot = id ? known_slot(capture, id) : NO_INDEX;
    return id && (slot == NO_INDEX || !capture->handles.items[slot].was_made);
}

static bool is_input(struct capture *capture, uint64_t id)
{
    return id && known_slot(capture, id) < capture->script->inputs;
}

static void refuse_outer_record(struct capture *capture, uint64_t id)
{
    char source[48] = "was made outside it";
    if (is_input(capture, id))
        snprintf(source, sizeof source, "it was given as in[%u]", known_slot(capture, id));
    ot_fail_with_hint(FAIL_OUTER_CHANGE, "record the event after the body, or make it inside",
                      "a body of %s may not record an event that %s", capture->subgraph_of, source);
}

/* Gives false if the call cannot be made again from its arguments alone. */
static bool may_repeat(struct context *context, enum op op, const union op_value *arguments)
{
    struct capture *capture = capture_of(context);
    const struct op_info *info = &ot_ops[op];
    bool has_result = info->returns != TYPE_STATUS && info->returns != TYPE_VOID;
    if (op == OP_READ || info->in_function == IN_FUNCTION_BREAKS ||
        (has_result && ot_type_forms[info->returns].form == FORM_OPAQUE))
        stop_at(context, BREAK_HOST_VALUE);
    else if (op == OP_WRITE)
        stop_at(context, BREAK_WRITE);
    else if (!ot_op_invokers[op])
        stop_at(context, BREAK_HOST_ARGUMENT);
    for (int i = 0; !capture->is_broken && i < info->parameter_count; i++) {
        const struct op_parameter *parameter = &info->parameters[i];
        uint64_t id = arguments[i].handle;
        if (ot_type_forms[parameter->type].form == FORM_OPAQUE)
            stop_at(context, BREAK_HOST_ARGUMENT);
        else if (parameter->use == USE_FREE
                     ? ot_is_outer_handle(capture, id)
                     : info->result == RESULT_BORROWED && ot_is_outer_handle(capture, id) &&
                           !is_input(capture, id))
            stop_at(context, BREAK_OUTER_HANDLE);
        else if (capture->subgraph_of && info->order == ORDER_RECORD &&
                 parameter->type == TYPE_EVENT && ot_is_outer_handle(capture, id))
            refuse_outer_record(capture, id);
    }
    return !capture->is_broken;
}

static struct script_call begin_call(const struct context *context, enum op op)
{
    return (struct script_call){.op = op,
                                .site = site_without_label(context->origin.site),
                                .first_word = capture_of(context)->script->words.count};
}

static void note_list(struct script *script, uint32_t handles)
{
    if (script->longest_list < handles)
        script->longest_list = handles;
}

static void add_arguments(struct capture *capture, const struct script_call *call,
                          const union op_value *arguments)
{
    const struct op_info *info = &ot_ops[call->op];
    struct script *script = capture->script;
    uint32_t listed = 0;
    for (int i = 0; i < op_input_count(info); i++) {
        enum op_type type = info->parameters[i].type;
        if (ot_type_forms[type].form == FORM_HANDLE) {
            add_handle(capture, arguments[i].handle, call->site);
        } else if (ot_type_forms[type].form == FORM_HANDLES) {
            const optrace_value *items = arguments[i].list.items;
            (void)ARRAY_PUSH(script->words, arguments[i].list.count);
            for (size_t k = 0; k < arguments[i].list.count; k++, listed++)
                add_handle(capture, items[k].tensor.id, call->site);
        } else {
            ot_script_add_data(script, type, arguments[i]);
        }
    }
    note_list(script, listed);
}

static void see_call(struct context *context, enum op op, const union op_value *arguments,
                     const union op_value *result)
{
    struct capture *capture = capture_of(context);
    const struct op_info *info = &ot_ops[op];
    /* What a body does about an error is not known for the calls that have none. */
    capture->is_broken |= ot_failed();
    if (ot_failed() || info->in_function == IN_FUNCTION_IGNORED ||
        !may_repeat(context, op, arguments) ||
        (info->returns == TYPE_SYM && sym_is_constant(result->handle)))
        return;
    struct script *script = capture->script;
    struct script_call call = begin_call(context, op);
    add_arguments(capture, &call, arguments);
    call.first_result = script->slot_count;
    if (op_answers(op))
        ot_script_add_data(script, info->returns, *result);
    else if (ot_type_forms[info->returns].form == FORM_HANDLE)
        add_slot(capture, result->handle, true);
    for (int i = op_input_count(info); i < info->parameter_count; i++)
        add_slot(capture, arguments[i].result->id, true);
    call.end_word = script->words.count;
    script->needs_host |= info->in_function == IN_FUNCTION_REPEATED;
    script->asks_state |= op == OP_STATE;
    script->switches_streams |= info->order == ORDER_SWITCH;
    capture->is_broken = ot_failed() || !ARRAY_PUSH(script->calls, call);
}

void ot_capture_step(struct context *context, struct script_step *step, const optrace_value *in,
                     const optrace_value *out)
{
    struct capture *capture = context->call_depth == 1 ? capture_of(context) : NULL;
    if (!capture || capture->is_broken || ot_failed() ||
        !ARRAY_RESERVE(capture->script->calls, 1)) {
        if (capture)
            capture->is_broken = true;
        step->release(step);
        return;
    }
    struct script *script = capture->script;
    struct script_call call = begin_call(context, context->origin.op);
    for (uint32_t i = 0; i < step->inputs; i++)
        add_handle(capture, in[i].tensor.id, call.site);
    call.first_result = script->slot_count;
    for (uint32_t i = 0; i < step->outputs; i++)
        add_slot(capture, out[i].tensor.id, true);
    call.end_word = script->words.count;
    call.step = step;
    note_list(script, step->inputs);
    script->needs_host |= step->needs_host;
    script->asks_state |= step->asks_state;
    capture->is_broken = ot_failed();
    script->calls.items[script->calls.count++] = call;
}

static const struct script_call *maker_of(const struct script *script, uint32_t slot)
{
    const struct script_call *call = &script->calls.items[script->calls.count - 1];
    while (call > script->calls.items && call->first_result > slot)
        call--;
    return call;
}

/* A handle that lives on, and is no result, has gone where the script cannot put it. */
static void find_kept_handles(struct context *context, struct capture *capture)
{
    const struct script *script = capture->script;
    for (uint32_t i = 0; i < script->outputs.count; i++)
        if (word_is_slot(script->outputs.items[i]))
            capture->handles.items[script->outputs.items[i] - 1].was_made = false;
    for (uint32_t i = 0; i < script->slot_count; i++) {
        struct captured_handle made = capture->handles.items[i];
        if (!made.was_made || handle_is_size(made.id))
            continue;
        const struct handle_slot *slot = handle_find(made.id, handle_kind_of(made.id));
        if (!slot || slot->borrowed || slot->owner_depth == capture->frame->owner_depth ||
            known_slot(capture, made.id) != i)
            continue;
        const struct script_call *maker = maker_of(script, i);
        see_break(context, &(struct graph_break){BREAK_KEPT_HANDLE, maker->op, maker->site});
    }
}

/* Keeping an input makes it pass for the body's own, so that its free is not noticed at once. */
static void find_freed_inputs(struct context *context, const struct capture *capture)
{
    for (uint32_t i = 0; i < capture->frame->inputs; i++) {
        uint64_t id = capture->frame->in[i].tensor.id;
        if (!handle_is_size(id) && !handle_find(id, handle_kind_of(id)))
            see_break(context,
                      &(struct graph_break){BREAK_OUTER_HANDLE, OP_FREE, capture->origin.site});
    }
}

struct capture *ot_function_capture(const struct context *context)
{
    struct capture *capture = capture_of(context);
    while (capture && capture->outer)
        capture = capture->outer;
    return capture && !capture->subgraph_of && !capture->is_broken ? capture : NULL;
}

void ot_keep_body_running(struct context *context)
{
    struct capture *capture = ot_function_capture(context);
    if (capture)
        break_capture(context, capture,
                      &(struct graph_break){BREAK_HOST_ARGUMENT, OP_CALL, context->origin.site});
}

void ot_capture_callee(struct context *context, uint64_t id)
{
    struct capture *capture = ot_function_capture(context);
    if (capture)
        (void)ARRAY_PUSH(capture->callees,
                         (struct outside_handle){.id = id, .site = context->origin.site});
}

/* The script stands for their bodies only while they live. One that is gone was the body's own. */
static void guard_callees(struct capture *capture)
{
    for (uint32_t i = 0; i < capture->callees.count; i++) {
        const struct outside_handle *callee = &capture->callees.items[i];
        if (handle_find(callee->id, HANDLE_FUNCTION))
            word_for(capture, callee->id, site_without_label(callee->site));
    }
}

void ot_capture_body(struct context *context, struct capture *capture, struct frame *frame,
                     optrace_body *body, const void *config)
{
    capture->observer =
        (struct observer){see_call, see_break, ot_capture_formula, ot_subgraph_allows_write};
    capture->outer = capture_of(context);
    capture->frame = frame;
    capture->origin = context->origin;
    capture->stack_top = (uintptr_t)__builtin_frame_address(0);
    capture->script->inputs = frame->inputs;
    ot_begin_traced_syms();
    for (uint32_t i = 0; i < frame->inputs; i++) {
        if (handle_is_size(frame->in[i].sym.id))
            frame->in[i].sym = ot_sym_traced(ot_sym_concrete(frame->in[i].sym));
        add_slot(capture, frame->in[i].tensor.id, false);
    }
    context->observer = &capture->observer;
    if (!ot_failed())
        ot_frame_run(context, frame, body, config);
    for (uint32_t i = 0; i < frame->outputs && !capture->is_broken && !ot_failed(); i++) {
        uint64_t word = word_for(capture, frame->out[i].tensor.id, context->origin.site);
        (void)ARRAY_PUSH(capture->script->outputs, word);
    }
    if (!capture->is_broken && !ot_failed()) {
        find_kept_handles(context, capture);
        find_freed_inputs(context, capture);
        guard_callees(capture);
    }
    capture->is_broken |= ot_failed();
    context->observer = capture->outer ? &capture->outer->observer : NULL;
}

void ot_memory_guards_release(struct memory_guards *guards)
{
    for (uint32_t i = 0; i < guards->list.count; i++)
        ot_free(guards->list.items[i].copy);
    ARRAY_RELEASE(guards->list);
}

void ot_capture_release(struct capture *capture)
{
    if (capture->frame)
        ot_end_traced_syms();
    ot_index_map_release(&capture->slots_by_id);
    ARRAY_RELEASE(capture->handles);
    ARRAY_RELEASE(capture->callees);
    ARRAY_RELEASE(capture->breaks.list);
    ot_memory_guards_release(&capture->memory);
    ot_free(capture->config_copy);
}

static bool lies_within(const void *host, size_t bytes, uintptr_t start, uintptr_t end)
{
    return (uintptr_t)host >= start && (uintptr_t)host <= end && bytes <= end - (uintptr_t)host;
}

static bool is_guarded(const struct memory_guards *guards, const void *host, size_t bytes)
{
    for (uint32_t i = 0; i < guards->list.count; i++)
        if (guards->list.items[i].host == host && guards->list.items[i].bytes == bytes)
            return true;
    return false;
}

/* Memory inside the config may be gone by the next call, so it cannot be compared then. */
static void note_guard_in_config(struct capture *capture, const void *host, size_t bytes)
{
    uint64_t guard[] = {capture->guard_count, (uintptr_t)host - (uintptr_t)capture->config, bytes};
    capture->guards_in_config =
        XXH3_64bits_withSeed(guard, sizeof guard, capture->guards_in_config) | 1;
}

void ot_op_guard(const void *host, size_t bytes)
{
    struct context *context = current_context();
    struct capture *capture = ot_function_capture(context);
    if (!capture || !bytes)
        return;
    capture->guard_count++;
    uintptr_t config = (uintptr_t)capture->config;
    if (lies_within(host, bytes, config, config + capture->config_bytes)) {
        note_guard_in_config(capture, host, bytes);
        return;
    }
    if (lies_within(host, bytes, (uintptr_t)__builtin_frame_address(0), capture->stack_top)) {
        break_capture(context, capture,
                      &(struct graph_break){BREAK_LOCAL_GUARD, OP_GUARD, context->origin.site});
        return;
    }
    if (is_guarded(&capture->memory, host, bytes) || !ARRAY_RESERVE(capture->memory.list, 1))
        return;
    struct memory_guard guard = {host, ot_duplicate(host, bytes), bytes, context->origin.site};
    if (guard.copy)
        capture->memory.list.items[capture->memory.list.count++] = guard;
    capture->is_broken |= !guard.copy;
}
