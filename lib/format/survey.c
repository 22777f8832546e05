/* Makes the calls in a fake scope, and reads their effects off the op table and the tensors. */
#include "format/survey.h"

#include "format/placeholders.h"
#include "format/unknown.h"

struct parallel {
    uint32_t depth; /* its place in the stack of scopes, plus 1 */
    uint32_t outer_queue, start_event;
    ARRAY(uint32_t) branches;
};

struct surveyor {
    struct survey *survey;
    struct program *program;
    struct interpreter interpreter;
    struct unknowns unknowns;
    uint32_t *subjects; /* by name: its buffer or event */
    struct index_map queue_of_number;
    ARRAY(struct parallel) parallels;
    /* The statement in hand, and the queue that it runs on. */
    uint32_t statement, queue;
};

static uint32_t queue_for(struct surveyor *surveyor, const struct stream *stream, uint32_t name)
{
    struct survey *survey = surveyor->survey;
    uint32_t *queue = index_map_at(&surveyor->queue_of_number, stream->number);
    if (queue && *queue == NO_INDEX && ARRAY_PUSH(survey->queues, name))
        *queue = survey->queues.count - 1;
    return queue && *queue != NO_INDEX ? *queue : 0;
}

/* Null stands for the statement's own stream. */
static uint32_t queue_named(struct surveyor *surveyor, const struct argument *argument)
{
    return argument->kind == ARGUMENT_NAME ? surveyor->subjects[argument->name] : surveyor->queue;
}

static uint32_t current_queue(struct surveyor *surveyor)
{
    return queue_for(surveyor, surveyor->interpreter.context->ambient.stream, MAIN_STREAM_NAME);
}

static bool act(struct surveyor *surveyor, enum action_kind kind, uint32_t queue, uint32_t subject)
{
    return ARRAY_PUSH(surveyor->survey->actions, (struct action){.kind = (uint8_t)kind,
                                                                 .queue = (uint16_t)queue,
                                                                 .statement = surveyor->statement,
                                                                 .subject = subject});
}

static bool add_access(struct surveyor *surveyor, uint32_t name, const struct tensor *tensor,
                       enum action_kind kind)
{
    struct survey *survey = surveyor->survey;
    struct region region;
    bool is_wide = ot_unknowns_region(&surveyor->unknowns, name, tensor, &region);
    if (!region.run)
        return true;
    if (!ARRAY_RESERVE(survey->regions, region_words(&region)) ||
        !act(surveyor, kind, surveyor->queue, surveyor->subjects[name]))
        return false;
    struct action *action = &survey->actions.items[survey->actions.count - 1];
    action->is_wide = is_wide;
    action->region = survey->regions.count;
    survey->has_wide_actions |= is_wide;
    survey->buffers.items[action->subject].last_action = survey->actions.count - 1;
    survey->buffers.items[action->subject].access_count++;
    int64_t *words = survey->regions.items + survey->regions.count;
    survey->regions.count += region_words(&region);
    *words++ = region.offset;
    *words++ = region.run;
    *words++ = region.rank;
    for (int d = 0; d < region.rank; d++) {
        *words++ = region.axes[d].count;
        *words++ = region.axes[d].stride;
    }
    return true;
}

void ot_action_region(const struct survey *survey, const struct action *action,
                      struct region *region)
{
    const int64_t *words = survey->regions.items + action->region;
    region->offset = words[0];
    region->run = words[1];
    region->rank = (int)words[2];
    for (int d = 0; d < region->rank; d++)
        region->axes[d] = (struct region_axis){words[3 + 2 * d], words[4 + 2 * d]};
}

static bool access_argument(struct surveyor *surveyor, const struct argument *argument,
                            enum action_kind kind)
{
    if (argument->kind == ARGUMENT_LIST) {
        const struct argument *items = surveyor->program->arguments.items + argument->list.first;
        for (uint32_t i = 0; i < argument->list.count; i++)
            if (!access_argument(surveyor, &items[i], kind))
                return false;
    }
    const struct tensor *tensor = interpreter_tensor(&surveyor->interpreter, argument);
    return !tensor || !tensor->storage || add_access(surveyor, argument->name, tensor, kind);
}

static bool access_arguments(struct surveyor *surveyor, const struct statement *statement,
                             enum op_use use)
{
    const struct op_info *info = &ot_ops[statement->op];
    for (int i = 0; i < info->parameter_count; i++)
        if (info->parameters[i].use == use &&
            !access_argument(surveyor, &arguments_of(surveyor->program, statement)[i],
                             use == USE_READ ? ACTION_READ : ACTION_WRITE))
            return false;
    return true;
}

static bool add_buffer(struct surveyor *surveyor, const struct statement *statement,
                       const struct tensor *tensor)
{
    struct survey *survey = surveyor->survey;
    surveyor->subjects[statement->result] = survey->buffers.count;
    struct buffer buffer = {.label = surveyor->program->names.items[statement->result].spelling,
                            .bytes = tensor->storage->bytes,
                            .shape = tensor->storage->shape,
                            .starts_unwritten = statement->form == FORM_CALL &&
                                                ot_ops[statement->op].result == RESULT_UNWRITTEN,
                            .has_unknown_size =
                                unknowns_have_open_size(&surveyor->unknowns, statement->result)};
    return ARRAY_PUSH(survey->buffers, buffer);
}

/* An op that gives no element touches none, unless that is owed to a placeholder. */
static bool does_nothing(struct surveyor *surveyor, const struct statement *statement)
{
    const struct op_info *info = &ot_ops[statement->op];
    const struct tensor *target = interpreter_result(&surveyor->interpreter);
    for (int i = 0; i < info->parameter_count; i++)
        if (info->parameters[i].use == USE_WRITE)
            target = interpreter_tensor(&surveyor->interpreter,
                                        &arguments_of(surveyor->program, statement)[i]);
    return target && tensor_is_empty(target) && !surveyor->unknowns.of_name;
}

static bool note_accesses(struct surveyor *surveyor, const struct statement *statement)
{
    const struct op_info *info = &ot_ops[statement->op];
    const struct argument *arguments = arguments_of(surveyor->program, statement);
    const struct tensor *result = interpreter_result(&surveyor->interpreter);
    const struct tensor *base =
        info->kind == KIND_VIEW ? interpreter_tensor(&surveyor->interpreter, arguments) : NULL;
    bool has_name = result && result->storage && statement->result != NO_INDEX;
    bool is_view = result && base && result->storage == base->storage;
    if (has_name &&
        !ot_unknowns_follow(&surveyor->unknowns, statement, result, is_view ? base : NULL))
        return false;
    if (has_name && is_view)
        surveyor->subjects[statement->result] = surveyor->subjects[arguments->name];
    else if (has_name && !add_buffer(surveyor, statement, result))
        return false;
    if (is_view || does_nothing(surveyor, statement))
        return true;
    if ((base && !access_argument(surveyor, arguments, ACTION_READ)) ||
        !access_arguments(surveyor, statement, USE_READ) ||
        !access_arguments(surveyor, statement, USE_WRITE))
        return false;
    return !has_name || info->result == RESULT_UNWRITTEN ||
           add_access(surveyor, statement->result, result, ACTION_WRITE);
}

/* They are new tensors, which the call writes whole. */
static bool note_further_results(struct surveyor *surveyor, const struct statement *statement)
{
    struct statement further = *statement;
    for (uint32_t i = 1; i < statement_names(statement); i++) {
        const struct tensor *result = handle_slot_at(surveyor->interpreter.results[i])->object;
        further.result++;
        if (!ot_unknowns_follow(&surveyor->unknowns, &further, result, NULL) ||
            !add_buffer(surveyor, &further, result) ||
            (!does_nothing(surveyor, statement) &&
             !add_access(surveyor, further.result, result, ACTION_WRITE)))
            return false;
    }
    return true;
}

static bool make_current(struct surveyor *surveyor, uint32_t queue)
{
    if (!surveyor->parallels.count)
        return true;
    struct parallel *parallel = &surveyor->parallels.items[surveyor->parallels.count - 1];
    bool is_known = queue == parallel->outer_queue;
    for (uint32_t i = 0; !is_known && i < parallel->branches.count; i++)
        is_known = parallel->branches.items[i] == queue;
    return is_known || (ARRAY_PUSH(parallel->branches, queue) &&
                        act(surveyor, ACTION_WAIT_EVENT, queue, parallel->start_event));
}

static bool begin_parallel(struct surveyor *surveyor)
{
    struct survey *survey = surveyor->survey;
    struct parallel parallel = {.depth = surveyor->interpreter.context->scopes.count,
                                .outer_queue = surveyor->queue,
                                .start_event = survey->events.count};
    return ARRAY_PUSH(survey->events, NO_INDEX) && ARRAY_PUSH(surveyor->parallels, parallel) &&
           act(surveyor, ACTION_RECORD, surveyor->queue, parallel.start_event);
}

static bool end_parallel_if_exited(struct surveyor *surveyor)
{
    if (!surveyor->parallels.count)
        return true;
    struct parallel *parallel = &surveyor->parallels.items[surveyor->parallels.count - 1];
    if (parallel->depth <= surveyor->interpreter.context->scopes.count)
        return true;
    for (uint32_t i = 0; i < parallel->branches.count; i++)
        if (!act(surveyor, ACTION_WAIT_STREAM, parallel->outer_queue, parallel->branches.items[i]))
            return false;
    ARRAY_RELEASE(parallel->branches);
    surveyor->parallels.count--;
    return true;
}

static bool add_wait(struct surveyor *surveyor, const struct statement *statement,
                     enum action_kind kind, uint32_t queue, uint32_t subject)
{
    const struct op_info *info = &ot_ops[statement->op];
    if (!act(surveyor, kind, queue, subject))
        return false;
    /* In a parallel scope, an @stream makes a branch. */
    bool is_removable = statement->stream == NO_INDEX || !surveyor->parallels.count;
    for (int i = 0; i < info->parameter_count; i++)
        is_removable &= info->parameters[i].use == USE_NONE;
    surveyor->survey->actions.items[surveyor->survey->actions.count - 1].is_removable =
        is_removable;
    return true;
}

static bool see_events(struct surveyor *surveyor, const struct statement *statement)
{
    const struct argument *arguments = arguments_of(surveyor->program, statement);
    for (int i = 0; i < ot_ops[statement->op].parameter_count; i++)
        if (!act(surveyor, ACTION_SEE_EVENT, surveyor->queue,
                 surveyor->subjects[arguments[i].name]))
            return false;
    return true;
}

static bool note_order(struct surveyor *surveyor, const struct statement *statement)
{
    const struct argument *arguments = arguments_of(surveyor->program, statement);
    const struct tensor *read;
    switch (ot_ops[statement->op].order) {
    case ORDER_SWITCH:
        return make_current(surveyor, current_queue(surveyor));
    case ORDER_PARALLEL:
        return begin_parallel(surveyor);
    case ORDER_RECORD:
        return act(surveyor, ACTION_RECORD, queue_named(surveyor, &arguments[1]),
                   surveyor->subjects[arguments[0].name]);
    case ORDER_WAIT:
        return add_wait(surveyor, statement, ACTION_WAIT_EVENT,
                        queue_named(surveyor, &arguments[1]),
                        surveyor->subjects[arguments[0].name]);
    case ORDER_WAIT_STREAM:
        return add_wait(surveyor, statement, ACTION_WAIT_STREAM,
                        queue_named(surveyor, &arguments[0]), queue_named(surveyor, &arguments[1]));
    case ORDER_SYNCHRONIZE_CURRENT:
        read = interpreter_tensor(&surveyor->interpreter, arguments);
        return !read || !read->storage || act(surveyor, ACTION_SEE_STREAM, surveyor->queue, 0);
    case ORDER_SYNCHRONIZE_STREAM:
        return act(surveyor, ACTION_SEE_STREAM, queue_named(surveyor, arguments), 0);
    case ORDER_SYNCHRONIZE_EVENT:
        return see_events(surveyor, statement);
    case ORDER_SYNCHRONIZE_DEVICE:
        return act(surveyor, ACTION_SEE_DEVICE, surveyor->queue, 0);
    case ORDER_QUERY_STREAM: /* the answer may be false, and then it orders nothing */
    case ORDER_QUERY_EVENT:
    case ORDER_NONE:
        break;
    }
    return end_parallel_if_exited(surveyor);
}

static bool note_names(struct surveyor *surveyor, const struct statement *statement)
{
    struct survey *survey = surveyor->survey;
    const struct argument *arguments = arguments_of(surveyor->program, statement);
    if (statement->op == OP_SET_NAME) {
        const struct tensor *tensor = interpreter_tensor(&surveyor->interpreter, arguments);
        if (tensor && tensor->storage)
            survey->buffers.items[surveyor->subjects[arguments->name]].label = arguments[1].string;
    }
    uint32_t name = statement->result;
    if (name == NO_INDEX || surveyor->program->names.items[name].is_alias)
        return true;
    struct handle_slot *stream = handle_find(surveyor->interpreter.handles[name], HANDLE_STREAM);
    if (stream)
        surveyor->subjects[name] = queue_for(surveyor, stream->object, name);
    if (ot_ops[statement->op].returns != TYPE_EVENT)
        return true;
    surveyor->subjects[name] = survey->events.count;
    return ARRAY_PUSH(survey->events, name);
}

static bool survey_call(struct surveyor *surveyor, uint32_t index)
{
    const struct statement *statement = &surveyor->program->statements.items[index];
    bool has_stream = statement->stream != NO_INDEX;
    surveyor->statement = index;
    surveyor->queue = has_stream ? surveyor->subjects[statement->stream] : current_queue(surveyor);
    return ot_interpreter_call(&surveyor->interpreter, index) &&
           (!has_stream || make_current(surveyor, surveyor->queue)) &&
           note_accesses(surveyor, statement) && note_further_results(surveyor, statement) &&
           note_order(surveyor, statement) && note_names(surveyor, statement);
}

static bool survey_inputs(struct surveyor *surveyor)
{
    const struct program *program = surveyor->program;
    if (!ot_interpreter_make_inputs(&surveyor->interpreter))
        return false;
    for (uint32_t i = 0; i < program->statements.count; i++) {
        const struct statement *statement = &program->statements.items[i];
        if (statement->form != FORM_INPUT)
            continue;
        const struct tensor *input =
            handle_slot_at(surveyor->interpreter.handles[statement->result])->object;
        if (!ot_unknowns_follow(&surveyor->unknowns, statement, input, NULL) ||
            !add_buffer(surveyor, statement, input))
            return false;
    }
    return true;
}

static bool survey_statements(struct surveyor *surveyor)
{
    const struct program *program = surveyor->program;
    current_queue(surveyor);
    if (!optrace_enter_fake().id || !survey_inputs(surveyor))
        return false;
    for (uint32_t i = 0; i < program->statements.count; i++) {
        if (program->statements.items[i].form == FORM_CALL && !survey_call(surveyor, i))
            return false;
        ot_interpreter_release(&surveyor->interpreter, i);
    }
    return !ot_failed();
}

bool ot_survey_program(struct survey *survey, struct program *program)
{
    *survey = (struct survey){.program = program};
    if (!ot_choose_placeholders(program))
        return false;
    struct surveyor surveyor = {.survey = survey, .program = program};
    surveyor.subjects = ot_alloc_zeroed(program->names.count, sizeof *surveyor.subjects);
    bool ok = ot_interpreter_begin(&surveyor.interpreter, program) && surveyor.subjects &&
              ot_unknowns_begin(&surveyor.unknowns, &surveyor.interpreter) &&
              survey_statements(&surveyor);
    ot_interpreter_end(&surveyor.interpreter);
    ot_unknowns_release(&surveyor.unknowns);
    for (uint32_t i = 0; i < surveyor.parallels.count; i++)
        ARRAY_RELEASE(surveyor.parallels.items[i].branches);
    ARRAY_RELEASE(surveyor.parallels);
    ot_index_map_release(&surveyor.queue_of_number);
    ot_free(surveyor.subjects);
    return ok;
}

void ot_survey_release(struct survey *survey)
{
    ARRAY_RELEASE(survey->actions);
    ARRAY_RELEASE(survey->buffers);
    ARRAY_RELEASE(survey->queues);
    ARRAY_RELEASE(survey->events);
    ARRAY_RELEASE(survey->regions);
}
