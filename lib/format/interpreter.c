#include "format/interpreter.h"

#include "api/call.h"

#include <string.h>

struct call {
    union op_value values[MAX_PARAMETERS];
    union {
        int64_t sizes[OPTRACE_MAX_RANK];
        int axes[OPTRACE_MAX_RANK];
    } lists[MAX_PARAMETERS];
    optrace_tensor results[MAX_OP_RESULTS];
};

bool ot_interpreter_begin(struct interpreter *interpreter, struct program *program)
{
    struct context *context = current_context();
    *interpreter = (struct interpreter){.program = program,
                                        .context = context,
                                        .outer_scopes = context->scopes.count,
                                        .outer_owners = context->owner_depth,
                                        .file_site = ot_source_site(program->source.path, 0)};
    interpreter->handles = ot_alloc_zeroed(program->names.count, sizeof *interpreter->handles);
    if (interpreter->handles)
        interpreter->handles[MAIN_STREAM_NAME] = optrace_current_stream().id;
    return !ot_failed();
}

static void free_handle(uint64_t id)
{
    if (id && handle_kind_of(id) != HANDLE_SCOPE)
        ot_free_handle(id, handle_kind_of(id), "name");
}

static uint64_t tensor_for(struct interpreter *interpreter, const struct argument *argument)
{
    const struct program *program = interpreter->program;
    if (argument->kind == ARGUMENT_NAME && !symbol_in(program, argument))
        return interpreter->handles[argument->name];
    if (!ARRAY_RESERVE(interpreter->scalars, 1))
        return 0;
    optrace_tensor scalar = argument->kind == ARGUMENT_REAL
                                ? optrace_scalar(argument->real)
                                : optrace_scalar_int(whole_in(program, argument));
    return interpreter->scalars.items[interpreter->scalars.count++] = scalar.id;
}

static void fill_list(struct interpreter *interpreter, enum op_type type,
                      const struct argument *list, struct call *call, int position)
{
    const struct program *program = interpreter->program;
    const struct argument *items = program->arguments.items + list->list.first;
    union op_value *value = &call->values[position];
    value->list.count = list->list.count;
    value->list.items = &call->lists[position];
    if (type_is_tensor_list(type))
        value->list.items = interpreter->parts.items + interpreter->parts.count;
    for (uint32_t i = 0; i < list->list.count; i++) {
        if (type_is_tensor_list(type))
            interpreter->parts.items[interpreter->parts.count++].id =
                tensor_for(interpreter, &items[i]);
        else if (type == TYPE_AXES)
            call->lists[position].axes[i] = (int)items[i].whole;
        else
            call->lists[position].sizes[i] = whole_in(program, &items[i]);
    }
}

static union op_value value_for(struct interpreter *interpreter, enum op_type type,
                                const struct argument *argument)
{
    const struct program *program = interpreter->program;
    if (argument->kind == ARGUMENT_NULL)
        return (union op_value){.list = {NULL, 0}};
    if (type == TYPE_TENSOR)
        return (union op_value){.handle = tensor_for(interpreter, argument)};
    if (type_is_handle(type))
        return (union op_value){.handle = interpreter->handles[argument->name]};
    if (argument->kind == ARGUMENT_STRING)
        return (union op_value){.string = program_string(program, argument->string)};
    if (argument->kind == ARGUMENT_REAL)
        return (union op_value){.real = argument->real};
    if (type == TYPE_DOUBLE)
        return (union op_value){.real = (double)whole_in(program, argument)};
    return (union op_value){.whole = whole_in(program, argument)};
}

/* Gives the handle for a call that frees it: null, if the name or the number lives on. */
static uint64_t give_up(struct interpreter *interpreter, const struct argument *argument,
                        uint32_t statement)
{
    if (argument->kind != ARGUMENT_NAME ||
        interpreter->program->names.items[argument->name].last_use != statement)
        return 0;
    uint64_t id = interpreter->handles[argument->name];
    interpreter->handles[argument->name] = 0;
    return id;
}

static bool prepare(struct interpreter *interpreter, uint32_t index, struct call *call)
{
    const struct statement *statement = &interpreter->program->statements.items[index];
    const struct argument *arguments = arguments_of(interpreter->program, statement);
    const struct op_info *info = &ot_ops[statement->op];
    interpreter->parts.count = 0;
    if (!ARRAY_RESERVE(interpreter->parts, statement->end_argument - statement->first_argument))
        return false;
    for (int i = 0; i < info->parameter_count; i++) {
        if (i >= op_input_count(info))
            call->values[i].result = &call->results[i - op_input_count(info)];
        else if (arguments[i].kind == ARGUMENT_LIST)
            fill_list(interpreter, info->parameters[i].type, &arguments[i], call, i);
        else if (info->parameters[i].use == USE_FREE)
            call->values[i].handle = give_up(interpreter, &arguments[i], index);
        else
            call->values[i] = value_for(interpreter, info->parameters[i].type, &arguments[i]);
    }
    return !ot_failed();
}

/* With no device, a write or a launch can be checked and planned without its data or code. A read
 * leaves no trace. */
static void call_without_data(struct context *context, enum op op, const struct call *call)
{
    if (op == OP_OPAQUE_CALL)
        ot_op_invokers[op](call->values);
    if (op != OP_WRITE)
        return;
    ot_call_begin(op, 0);
    struct tensor *dst = ot_handle_get(call->values[0].handle, HANDLE_TENSOR, "dst");
    if (dst)
        ot_op_write(context, dst, NULL,
                    (size_t)(geometry_elements(&dst->geometry) * dtype_bytes(dst->dtype)));
    ot_call_end(context);
}

static void give_name(uint64_t id, const char *name)
{
    const struct handle_slot *slot = handle_find(id, HANDLE_TENSOR);
    const struct tensor *tensor = slot ? slot->object : NULL;
    if (tensor && tensor->storage && !tensor->storage->name)
        optrace_set_name(tensor->handle, name);
    else if (handle_kind_of(id) == HANDLE_STREAM)
        optrace_set_stream_name((optrace_stream){id}, name);
}

static void take_result(struct interpreter *interpreter, const struct statement *statement,
                        uint32_t position, uint64_t id)
{
    bool is_named = statement->result != NO_INDEX;
    if (!id)
        return;
    if (is_named)
        interpreter->handles[statement->result + position] = id;
    if (ot_ops[statement->op].result == RESULT_BORROWED)
        return;
    interpreter->results[position] = id;
    handle_slot_at(id)->owner_depth = interpreter->outer_owners;
    if (is_named && interpreter->gives_names)
        give_name(id, name_text(interpreter->program, statement->result + position));
}

static void invoke(struct interpreter *interpreter, const struct statement *statement, enum op op,
                   const struct call *call)
{
    union op_value result = ot_op_invokers[op](call->values);
    if (type_is_handle(ot_ops[op].returns))
        take_result(interpreter, statement, 0, result.handle);
    for (int i = 0; i < ot_ops[op].out_count; i++)
        take_result(interpreter, statement, (uint32_t)i, call->results[i].id);
}

static bool make_call(struct interpreter *interpreter, uint32_t index)
{
    const struct statement *statement = &interpreter->program->statements.items[index];
    enum op op = statement->op;
    struct call call;
    call.values[0].handle = 0;
    optrace_scope on_stream = {0};
    interpreter->context->forced_site =
        interpreter->file_site ? interpreter->file_site | statement->line : 0;
    if (statement->stream != NO_INDEX)
        on_stream = optrace_enter_stream((optrace_stream){interpreter->handles[statement->stream]});
    if (op == OP_ENTER_TRACE && interpreter->never_traces)
        op = OP_ENTER_ARENA;
    if (prepare(interpreter, index, &call)) {
        if (statement_lacks_data(statement))
            call_without_data(interpreter->context, op, &call);
        else
            invoke(interpreter, statement, op, &call);
    }
    if (on_stream.id)
        optrace_exit(on_stream);
    while (interpreter->scalars.count)
        free_handle(interpreter->scalars.items[--interpreter->scalars.count]);
    if (ot_failed())
        interpreter->program->error_at = statement->at;
    return !ot_failed();
}

bool ot_interpreter_make_inputs(struct interpreter *interpreter)
{
    const struct program *program = interpreter->program;
    for (uint32_t i = 0; i < program->statements.count; i++)
        if (program->statements.items[i].form == FORM_INPUT && !make_call(interpreter, i))
            return false;
    return true;
}

bool ot_interpreter_call(struct interpreter *interpreter, uint32_t statement)
{
    memset(interpreter->results, 0, sizeof interpreter->results);
    return interpreter->program->statements.items[statement].form != FORM_CALL ||
           make_call(interpreter, statement);
}

/* Streams stay to the end, so that a race report can still name them. */
static void release_if_last(struct interpreter *interpreter, uint32_t name, uint32_t statement)
{
    const struct name *known = &interpreter->program->names.items[name];
    if (known->last_use != statement || known->is_borrowed || known->type == TYPE_STREAM)
        return;
    free_handle(interpreter->handles[name]);
    interpreter->handles[name] = 0;
}

void ot_interpreter_release(struct interpreter *interpreter, uint32_t statement)
{
    const struct program *program = interpreter->program;
    const struct statement *done = &program->statements.items[statement];
    for (uint32_t i = done->first_argument; i < done->end_argument; i++)
        if (program->arguments.items[i].kind == ARGUMENT_NAME)
            release_if_last(interpreter, program->arguments.items[i].name, statement);
    for (uint32_t i = 0; i < statement_names(done); i++)
        release_if_last(interpreter, done->result + i, statement);
    for (int i = 0; done->result == NO_INDEX && i < MAX_OP_RESULTS; i++)
        free_handle(interpreter->results[i]);
    memset(interpreter->results, 0, sizeof interpreter->results);
}

void ot_interpreter_unwind(struct interpreter *interpreter, uint32_t scopes)
{
    struct context *context = interpreter->context;
    while (context->scopes.count > scopes)
        optrace_exit((optrace_scope){context->scopes.items[context->scopes.count - 1].id});
}

void ot_interpreter_end(struct interpreter *interpreter)
{
    const struct program *program = interpreter->program;
    ot_interpreter_unwind(interpreter, interpreter->outer_scopes);
    for (uint32_t name = 0; interpreter->handles && name < program->names.count; name++)
        if (!program->names.items[name].is_borrowed)
            free_handle(interpreter->handles[name]);
    interpreter->context->forced_site = 0;
    ot_free(interpreter->handles);
    ARRAY_RELEASE(interpreter->scalars);
    ARRAY_RELEASE(interpreter->parts);
}
