/* Works out where each object of a replay's plan and results came from. */
#include "function/shortcut.h"

#include "trace/sym.h"

struct maker {
    const struct replay_outcome *outcome;
    struct shortcut *shortcut;
    struct index_map arguments_by_identity, stubs_by_identity;
    ARRAY(struct holders {
        const void *object;
        unsigned count;
    })
    holders; /* of each stub's object, among the bindings and results */
};

static bool index_arguments(struct maker *maker)
{
    const struct arguments *arguments = maker->outcome->arguments;
    for (uint32_t i = 0; i < arguments->count; i++) {
        const void *identity = identity_of(&arguments->list[i]);
        uint32_t *index = index_map_at(&maker->arguments_by_identity, (uintptr_t)identity);
        if (!index)
            return false;
        *index = arguments->list[i].first;
    }
    return true;
}

static void describe_object(const struct maker *maker, const void *object, struct object_stub *stub)
{
    if (stub->kind == HANDLE_TENSOR) {
        const struct storage *storage = object;
        stub->runtime = storage->runtime;
        stub->bytes = storage->bytes;
        stub->made = storage->made;
        stub->shape = storage->shape;
        stub->writes = storage->version -
                       (stub->argument == NO_INDEX ? 0 : maker->outcome->versions[stub->argument]);
    } else if (stub->kind == HANDLE_STREAM) {
        stub->runtime = ((const struct stream *)object)->runtime;
        stub->priority = ((const struct stream *)object)->priority;
    } else {
        stub->is_timed = ((const struct event *)object)->is_timed;
    }
}

/* Counts one more holder of the object. Null when memory has run out. */
static struct object_stub *stub_for(struct maker *maker, enum handle_kind kind, const void *object)
{
    const uint32_t *argument = index_map_at(&maker->arguments_by_identity, (uintptr_t)object);
    uint32_t *index = argument ? index_map_at(&maker->stubs_by_identity, (uintptr_t)object) : NULL;
    if (index && *index == NO_INDEX) {
        struct object_stub stub = {.kind = kind, .argument = *argument, .binding = NO_INDEX};
        describe_object(maker, object, &stub);
        if (ARRAY_PUSH(maker->holders, (struct holders){object, 0}) &&
            ARRAY_PUSH(maker->shortcut->objects, stub))
            *index = maker->holders.count - 1;
    }
    if (!index || *index == NO_INDEX)
        return NULL;
    maker->holders.items[*index].count++;
    return &maker->shortcut->objects.items[*index];
}

static int64_t argument_offset(const struct maker *maker, const struct object_stub *stub)
{
    return stub->argument == NO_INDEX
               ? 0
               : maker->outcome->arguments->list[stub->argument].tensor->geometry.offset;
}

static struct object_stub *bound_stub(struct maker *maker, enum handle_kind kind,
                                      const void *object, uint32_t binding)
{
    struct object_stub *stub = stub_for(maker, kind, object);
    if (stub)
        stub->binding = binding;
    return stub;
}

static bool take_bound_objects(struct maker *maker, const struct bindings *bindings)
{
    /* The report of a race describes its storage, so then a temporary needs one of its own. */
    bool has_races = maker->outcome->plan && maker->outcome->plan->races.count;
    for (uint32_t i = 0; i < bindings->storages.count; i++) {
        struct bound_storage bound = bindings->storages.items[i];
        if (!has_races && bound.storage->state == STORAGE_PENDING && bound.storage->references == 1)
            continue;
        struct object_stub *stub = bound_stub(maker, HANDLE_TENSOR, bound.storage, i);
        if (!stub)
            return false;
        stub->offset = bound.offset - argument_offset(maker, stub);
    }
    for (uint32_t i = 0; i < bindings->streams.count; i++)
        if (!bound_stub(maker, HANDLE_STREAM, bindings->streams.items[i], i))
            return false;
    for (uint32_t i = 0; i < bindings->events.count; i++)
        if (!bound_stub(maker, HANDLE_EVENT, bindings->events.items[i], i))
            return false;
    return true;
}

#define COPY_ARRAY(to, from)    \
    ((to).count = (from).count, \
     !(from).count ||           \
         ((to).items = ot_duplicate((from).items, (from).count * sizeof *(from).items)))

static bool take_bindings(struct maker *maker)
{
    const struct replay_outcome *outcome = maker->outcome;
    const struct bindings *bindings = &outcome->recorder->bindings;
    struct shortcut *shortcut = maker->shortcut;
    shortcut->bindings.storages.count = bindings->storages.count;
    shortcut->bindings.streams.count = bindings->streams.count;
    shortcut->bindings.events.count = bindings->events.count;
    for (uint32_t i = 0; i < outcome->log->handles.count; i++) {
        optrace_tensor scalar = {outcome->log->handles.items[i]};
        struct scalar_patch patch = {ot_recorder_scalar_index(outcome->recorder, scalar),
                                     ot_scalar_log_find(outcome->log, scalar)};
        if (patch.binding != NO_INDEX && !ARRAY_PUSH(shortcut->patches, patch))
            return false;
    }
    return !bindings->uploads.count && COPY_ARRAY(shortcut->bindings.scalars, bindings->scalars) &&
           COPY_ARRAY(shortcut->bindings.calls, bindings->calls) &&
           take_bound_objects(maker, bindings);
}

static bool take_result(struct maker *maker, optrace_value value)
{
    struct result_stub result = {
        .kind = handle_kind_of(value.tensor.id), .object = NO_INDEX, .value = NO_INDEX};
    if (handle_is_size(value.sym.id)) {
        result.kind = HANDLE_SIZE;
        result.constant.whole = ot_sym_concrete(value.sym);
        return ARRAY_PUSH(maker->shortcut->results, result);
    }
    const void *object = handle_slot_at(value.tensor.id)->object;
    if (result.kind == HANDLE_TENSOR) {
        const struct tensor *tensor = object;
        result.dtype = tensor->dtype;
        result.geometry = tensor->geometry;
        object = tensor->storage;
        if (!object) {
            result.constant = tensor->value;
            result.value = ot_scalar_log_find(maker->outcome->log, value.tensor);
        }
    }
    const struct object_stub *stub = object ? stub_for(maker, result.kind, object) : NULL;
    if (stub)
        result.object = (uint32_t)(stub - maker->shortcut->objects.items);
    if (stub && result.kind == HANDLE_TENSOR) {
        result.geometry.offset -= argument_offset(maker, stub);
        result.is_detached = stub->argument != NO_INDEX &&
                             tensor_of(value.tensor)->alias_set !=
                                 maker->outcome->arguments->list[stub->argument].tensor->alias_set;
    }
    return !ot_failed() && ARRAY_PUSH(maker->shortcut->results, result);
}

/* A write to an empty view counts, though no plan has it. */
static bool take_written_arguments(struct maker *maker)
{
    const struct arguments *arguments = maker->outcome->arguments;
    for (uint32_t i = 0; i < arguments->count; i++) {
        const struct argument *argument = &arguments->list[i];
        const struct storage *storage =
            argument->kind == HANDLE_TENSOR ? argument->tensor->storage : NULL;
        if (storage && storage->version != maker->outcome->versions[i] &&
            !stub_for(maker, HANDLE_TENSOR, storage))
            return false;
    }
    return true;
}

/* An object that is no argument can be made afresh only if nothing else has it. */
static bool is_new(const struct maker *maker, uint32_t index)
{
    struct holders holders = maker->holders.items[index];
    enum handle_kind kind = maker->shortcut->objects.items[index].kind;
    if (kind == HANDLE_STREAM)
        return ((const struct stream *)holders.object)->references == holders.count;
    if (kind == HANDLE_EVENT)
        return ((const struct event *)holders.object)->references == holders.count;
    const struct storage *storage = holders.object;
    return storage->references == holders.count &&
           storage->state == (maker->outcome->recorder ? STORAGE_PENDING : STORAGE_FAKE);
}

static bool fill(struct maker *maker)
{
    const struct replay_outcome *outcome = maker->outcome;
    struct shortcut *shortcut = maker->shortcut;
    shortcut->new_storages = outcome->recorder ? STORAGE_READY : STORAGE_FAKE;
    bool ok = index_arguments(maker) && (!outcome->recorder || take_bindings(maker)) &&
              COPY_ARRAY(shortcut->steps, outcome->log->steps) &&
              COPY_ARRAY(shortcut->narrowed, outcome->log->narrowed) &&
              take_written_arguments(maker);
    for (uint32_t i = 0; ok && i < outcome->outputs; i++)
        ok = take_result(maker, outcome->out[i]);
    for (uint32_t i = 0; ok && i < maker->holders.count; i++)
        ok = shortcut->objects.items[i].argument != NO_INDEX || is_new(maker, i);
    return ok && !ot_failed();
}

struct shortcut *ot_shortcut_make(const struct replay_outcome *outcome)
{
    struct maker maker = {.outcome = outcome,
                          .shortcut = ot_alloc_zeroed(1, sizeof *maker.shortcut)};
    if (maker.shortcut && fill(&maker)) {
        maker.shortcut->plan = outcome->plan ? plan_retain(outcome->plan) : NULL;
    } else {
        ot_shortcut_free(maker.shortcut);
        maker.shortcut = NULL;
    }
    ot_index_map_release(&maker.arguments_by_identity);
    ot_index_map_release(&maker.stubs_by_identity);
    ARRAY_RELEASE(maker.holders);
    /* The call has succeeded, and can do without a shortcut. */
    ot_clear_error();
    return maker.shortcut;
}
