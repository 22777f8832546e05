/* Scopes belong to a thread, but all threads share the file. So scopes are written as comments, and
 * what they do is spelled out: each statement names its stream, and a parallel scope's waits are
 * statements of their own. */
#include "api/dump.h"

#include "api/call.h"
#include "api/launch.h"
#include "api/spelling.h"
#include "core/fork.h"
#include "core/output_file.h"
#include "core/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

struct named_handle {
    uint64_t id, number;
};

/* The lock guards all of this. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    int file;
    pid_t process; /* 0 until the file is opened */
    bool has_stopped;
    struct text lines;
    uint64_t name_count;
    bool has_aliases; /* of a stream or an event, for which a file has one name */
    uint32_t device_count;
    ARRAY(struct named_handle) handles; /* by slot */
    struct index_map place_of_site;
    struct text places; /* each ends with a NUL */
} dump;

struct parallel {
    uint32_t depth; /* its place in the stack of scopes, plus 1 */
    uint32_t outer_stream;
    uint64_t start_event;
    ARRAY(uint32_t) branches;
};

static _Thread_local ARRAY(struct parallel) parallels;

static uint32_t slot_of(uint64_t id)
{
    return (uint32_t)(id & ((1U << HANDLE_INDEX_BITS) - 1));
}

static void give_name(uint64_t id)
{
    while (dump.handles.count <= slot_of(id))
        if (!ARRAY_PUSH(dump.handles, (struct named_handle){0}))
            return;
    dump.handles.items[slot_of(id)] = (struct named_handle){id, ++dump.name_count};
}

static void add_stream(uint32_t number)
{
    if (number)
        ot_text_printf(&dump.lines, "s%u", number);
    else
        ot_text_add(&dump.lines, "main");
}

/* False if the file has no name for it. */
static bool add_handle(const struct context *context, enum op_type type, uint64_t id)
{
    if (type == TYPE_STREAM) {
        const struct handle_slot *slot = handle_find(id, HANDLE_STREAM);
        const struct stream *stream = slot ? slot->object : context->ambient.stream;
        add_stream(stream->number);
        return slot || !id;
    }
    if (!id || slot_of(id) >= dump.handles.count || dump.handles.items[slot_of(id)].id != id)
        return false;
    const char *prefix = type == TYPE_TENSOR ? "t" : type == TYPE_EVENT ? "e" : "scope";
    ot_text_printf(&dump.lines, "%s%" PRIu64, prefix, dump.handles.items[slot_of(id)].number);
    return true;
}

static bool add_argument(const struct context *context, const struct op_parameter *parameter,
                         union op_value value)
{
    enum op_type type = parameter->type;
    if (type == TYPE_TENSOR && parameter->optional && !value.handle) {
        ot_text_add(&dump.lines, "null");
        return true;
    }
    if (type_is_handle(type))
        return add_handle(context, type, value.handle);
    if (!type_is_tensor_list(type)) {
        ot_spell_value(&dump.lines, type, value);
        return true;
    }
    const optrace_tensor *parts = value.list.items;
    ot_text_add(&dump.lines, "[");
    for (size_t i = 0; i < value.list.count; i++) {
        ot_text_add(&dump.lines, i ? ", " : "");
        if (!add_handle(context, TYPE_TENSOR, parts[i].id))
            return false;
    }
    ot_text_add(&dump.lines, "]");
    return true;
}

/* Looking a site up takes far longer than a call does, so each is looked up once. */
static void end_line(const struct context *context)
{
    uint32_t *place = index_map_at(&dump.place_of_site, context->origin.site);
    if (!place)
        return;
    if (*place == NO_INDEX) {
        char text[PLACE_BYTES];
        ot_site_describe(context->origin.site, text);
        for (char *at = text; (at = strpbrk(at, "\r\n"));)
            *at = ' ';
        *place = dump.places.bytes.count;
        ot_text_append(&dump.places, text, strlen(text) + 1);
    }
    if (!dump.places.failed)
        ot_text_printf(&dump.lines, "  # %s\n", ot_text_string(&dump.places) + *place);
}

static bool runs_on_a_stream(const struct op_info *info)
{
    return info->kind != KIND_STREAM && info->kind != KIND_SCOPE && info->kind != KIND_HOST &&
           info->result != RESULT_UNWRITTEN;
}

static bool add_call(const struct context *context, enum op op, const union op_value *arguments,
                     uint64_t result)
{
    const struct op_info *info = &ot_ops[op];
    if (info->kind == KIND_SCOPE || info->order == ORDER_SWITCH)
        ot_text_add(&dump.lines, "# ");
    if (type_is_handle(info->returns)) {
        give_name(result);
        add_handle(context, info->returns, result);
        ot_text_add(&dump.lines, " = ");
    }
    for (int i = op_input_count(info); i < info->parameter_count; i++) {
        give_name(arguments[i].result->id);
        add_handle(context, TYPE_TENSOR, arguments[i].result->id);
        ot_text_add(&dump.lines, i + 1 < info->parameter_count ? ", " : " = ");
    }
    ot_text_printf(&dump.lines, "%s(", info->name);
    for (int i = 0; i < op_input_count(info) && !type_is_host_data(info->parameters[i].type); i++) {
        ot_text_add(&dump.lines, i ? ", " : "");
        if (!add_argument(context, &info->parameters[i], arguments[i]))
            return false;
    }
    ot_text_add(&dump.lines, ")");
    if (runs_on_a_stream(info) && context->ambient.stream->number) {
        ot_text_add(&dump.lines, " @");
        add_stream(context->ambient.stream->number);
    }
    end_line(context);
    return true;
}

/* Autocast changes what a call computes, so each such statement gets a scope of its own. */
static bool add_call_in_mode(const struct context *context, enum op op,
                             const union op_value *arguments, uint64_t result)
{
    if (!context->ambient.autocasts ||
        (ot_ops[op].kind != KIND_REDUCTION && ot_ops[op].kind != KIND_SCAN &&
         ot_ops[op].kind != KIND_COMPOSITE))
        return add_call(context, op, arguments, result);
    uint64_t scope = ++dump.name_count;
    ot_text_printf(&dump.lines, "scope%" PRIu64 " = enter_autocast_to(%s)\n", scope,
                   ot_dtype_name(context->ambient.autocast_dtype));
    bool is_added = add_call(context, op, arguments, result);
    ot_text_printf(&dump.lines, "exit(scope%" PRIu64 ")\n", scope);
    return is_added;
}

/* Gives whether the call leaves no statement. Freeing one of several handles would end the name
 * for all, and frees order nothing. */
static bool follow_aliases(enum op op, const union op_value *arguments, uint64_t result)
{
    if (op == OP_ALIAS_EVENT && result) {
        uint32_t slot = slot_of(arguments[0].handle);
        give_name(result);
        if (!ot_failed() && slot < dump.handles.count)
            dump.handles.items[slot_of(result)].number = dump.handles.items[slot].number;
    }
    dump.has_aliases |= op == OP_ALIAS_EVENT || op == OP_ALIAS_STREAM;
    return dump.has_aliases && (op == OP_FREE_EVENT || op == OP_FREE_STREAM);
}

/* A file knows one device, so each further one appears as its main stream. */
static void add_new_devices(const struct context *context)
{
    for (const struct runtime *next; (next = ot_runtime_at(dump.device_count));
         dump.device_count++) {
        if (!next->number)
            continue;
        ot_text_printf(&dump.lines, "s%u = new_stream()", next->main_stream->number);
        end_line(context);
    }
}

/* The half of a copy that another device does. Gives the number of the tensor that stands for what
 * is on its way, or 0 if there is no such half. */
static uint64_t add_sending(const struct context *context, uint64_t source)
{
    const struct storage *storage = tensor_of((optrace_tensor){source})->storage;
    if (!storage || storage->runtime == current_runtime(context))
        return 0;
    uint32_t sender = ot_current_stream_on(context, storage->runtime)->number;
    ot_text_printf(&dump.lines, "t%" PRIu64 " = clone(", ++dump.name_count);
    if (!add_handle(context, TYPE_TENSOR, source))
        return 0;
    ot_text_add(&dump.lines, ") @");
    add_stream(sender);
    end_line(context);
    ot_text_add(&dump.lines, "wait_stream(");
    add_stream(context->ambient.stream->number);
    ot_text_add(&dump.lines, ", ");
    add_stream(sender);
    ot_text_add(&dump.lines, ")");
    end_line(context);
    return dump.name_count;
}

static bool add_copy(const struct context *context, enum op op, const union op_value *arguments,
                     uint64_t result)
{
    uint64_t source = arguments[op == OP_COPY].handle, sent = add_sending(context, source);
    if (!sent)
        return add_call(context, op, arguments, result);
    uint64_t number = dump.handles.items[slot_of(source)].number;
    dump.handles.items[slot_of(source)].number = sent;
    bool ok = add_call(context, op, arguments, result);
    dump.handles.items[slot_of(source)].number = number;
    ot_text_printf(&dump.lines, "free(t%" PRIu64 ")", sent);
    end_line(context);
    return ok;
}

static void begin_parallel(const struct context *context)
{
    struct parallel parallel = {.depth = context->scopes.count,
                                .outer_stream = context->ambient.stream->number,
                                .start_event = ++dump.name_count};
    if (!ARRAY_PUSH(parallels, parallel))
        return;
    ot_text_printf(&dump.lines, "e%" PRIu64 " = new_event()", parallel.start_event);
    end_line(context);
    ot_text_printf(&dump.lines, "record_event(e%" PRIu64 ", ", parallel.start_event);
    add_stream(parallel.outer_stream);
    ot_text_add(&dump.lines, ")");
    end_line(context);
}

static bool add_new_branch(const struct context *context, struct parallel *parallel)
{
    const struct scope *scope = &context->scopes.items[parallel->depth - 1];
    if (parallel->branches.count == scope->branches.count)
        return false;
    uint32_t stream = scope->branches.items[parallel->branches.count]->number;
    if (!ARRAY_PUSH(parallel->branches, stream))
        return false;
    ot_text_printf(&dump.lines, "wait_event(e%" PRIu64 ", ", parallel->start_event);
    add_stream(stream);
    ot_text_add(&dump.lines, ")");
    end_line(context);
    return true;
}

static void end_parallel(const struct context *context, struct parallel *parallel)
{
    for (uint32_t i = 0; i < parallel->branches.count; i++) {
        ot_text_add(&dump.lines, "wait_stream(");
        add_stream(parallel->outer_stream);
        ot_text_add(&dump.lines, ", ");
        add_stream(parallel->branches.items[i]);
        ot_text_add(&dump.lines, ")");
        end_line(context);
    }
    ARRAY_RELEASE(parallel->branches);
    if (--parallels.count == 0)
        ARRAY_RELEASE(parallels);
}

static void follow_parallel_scopes(const struct context *context)
{
    while (parallels.count && parallels.items[parallels.count - 1].depth > context->scopes.count)
        end_parallel(context, &parallels.items[parallels.count - 1]);
    while (parallels.count && add_new_branch(context, &parallels.items[parallels.count - 1]))
        continue;
}

/* What a fake scope makes for real: streams, events, scalars and views of real tensors. */
static bool outlasts_fake_scope(enum op_type type, uint64_t result)
{
    if (type != TYPE_TENSOR)
        return type == TYPE_STREAM || type == TYPE_EVENT;
    const struct tensor *tensor = handle_slot_at(result)->object;
    return !tensor->storage || tensor->storage->state != STORAGE_FAKE;
}

/* Gives the op that stands for the call in a file, or OP_COUNT. */
static enum op op_in_file(const struct context *context, enum op op, union op_value result)
{
    const struct op_info *info = &ot_ops[op];
    /* A read that a race has stopped is part of that race. */
    if (ot_failed() && (op != OP_READ || ot_call.status != OPTRACE_ERROR_RACE))
        return OP_COUNT;
    if (!ot_ops[op].has_text_form || info->result == RESULT_BORROWED ||
        (!context->ambient.handler->has_device &&
         !outlasts_fake_scope(info->returns, result.handle)))
        return OP_COUNT;
    if (info->order == ORDER_QUERY_STREAM)
        return result.whole ? OP_STREAM_SYNCHRONIZE : OP_COUNT;
    if (info->order == ORDER_QUERY_EVENT)
        return result.whole ? OP_EVENT_SYNCHRONIZE : OP_COUNT;
    return info->returns == TYPE_BOOL ? OP_COUNT : op;
}

static void stop(const char *cause)
{
    ot_warn("cannot write OPTRACE_DUMP, '%s': %s", ot_settings()->dump, cause);
    dump.has_stopped = true;
}

/* A child of fork leaves the file to its parent. */
static bool is_open(void)
{
    if (!dump.process) {
        dump.process = getpid();
        dump.file = open(ot_settings()->dump, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
        if (dump.file < 0)
            stop(strerror(errno));
        ot_text_add(&dump.lines, "optrace 1\n");
    }
    return !dump.has_stopped && dump.process == getpid();
}

static void write_call(struct context *context, enum op op, const union op_value *arguments,
                       union op_value result)
{
    if (ot_is_forked)
        return;
    optrace_status status = ot_call.status;
    struct launch_accesses accesses;
    if (op == OP_LAUNCH && !ot_failed()) {
        ot_list_launch_accesses(arguments, &accesses);
        op = OP_OPAQUE_CALL;
        arguments = accesses.arguments;
    }
    union op_value cast[2];
    if (op == OP_TO_DEVICE && !ot_failed()) {
        cast[0] = arguments[0];
        cast[1].whole = tensor_of((optrace_tensor){result.handle})->dtype;
        op = OP_CAST;
        arguments = cast;
    }
    pthread_mutex_lock(&lock);
    op = follow_aliases(op, arguments, result.handle) ? OP_COUNT : op_in_file(context, op, result);
    if (is_open()) {
        add_new_devices(context);
        if (context->displaced) /* the call itself may have made a stream a branch */
            follow_parallel_scopes(context);
        uint32_t start = dump.lines.bytes.count;
        if (op != OP_COUNT && !(op == OP_COPY || op == OP_CAST ? add_copy : add_call_in_mode)(
                                  context, op, arguments, result.handle))
            dump.lines.bytes.count = start;
        if (op == OP_ENTER_PARALLEL)
            begin_parallel(context);
        follow_parallel_scopes(context);
        /* Each call is written at once, so that the file is whole however the program ends. */
        size_t bytes = dump.lines.bytes.count;
        if (ot_call.status != status || dump.lines.failed || dump.places.failed)
            stop("memory has run out");
        else if (bytes && !ot_append(dump.file, dump.lines.bytes.items, bytes))
            stop(strerror(errno));
        dump.lines.bytes.count = 0;
    }
    pthread_mutex_unlock(&lock);
    ot_call.status = status;
}

void ot_dump_results(struct context *context, size_t read_count, const optrace_tensor *reads,
                     size_t count, const optrace_tensor *results)
{
    for (size_t i = 0; i < count; i++) {
        struct geometry shape = tensor_of(results[i])->geometry;
        union op_value empty[] = {{.whole = tensor_of(results[i])->dtype},
                                  {.list = {shape.shape, (size_t)shape.rank}}};
        write_call(context, OP_EMPTY, empty, (union op_value){.handle = results[i].id});
    }
    union op_value call[] = {{.string = ot_ops[context->origin.op].name},
                             {.list = {(void *)reads, read_count}},
                             {.list = {(void *)results, count}},
                             {.list = {NULL, 0}}};
    write_call(context, OP_OPAQUE_CALL, call, (union op_value){0});
}

/* Of a batch, the file gets the work of one example. It gets none on tangents. */
void ot_dump_call(struct context *context, enum op op, const union op_value *arguments,
                  union op_value result)
{
    bool is_alias = op == OP_ISOLATE || op == OP_MAKE_DUAL || op == OP_PRIMAL;
    bool crosses_levels = op == OP_EXAMPLE || op == OP_STACKED_EXAMPLES || op == OP_TANGENT;
    if (crosses_levels && !ot_failed())
        ot_dump_results(context, 1, &(optrace_tensor){arguments[0].handle}, 1,
                        &(optrace_tensor){result.handle});
    else
        write_call(context, is_alias ? OP_ALIAS : op, arguments, result);
}
