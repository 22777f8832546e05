#include "function/shortcut.h"

#include "cache/kernel_cache.h"
#include "core/counter.h"
#include "trace/level.h"
#include "trace/sym.h"

#include <inttypes.h>
#include <string.h>

struct taking {
    const struct shortcut *shortcut;
    const struct argument *arguments;
    void **objects;
    uint32_t object_count; /* found or made so far */
    union number *values;
    struct bindings bindings;
};

/* Stands for every temporary: a plan gives those scratch memory. */
static struct storage temporary;

static void *make_object(const struct shortcut *shortcut, const struct object_stub *stub)
{
    if (stub->kind == HANDLE_STREAM)
        return ot_stream_new(stub->runtime, stub->priority);
    if (stub->kind == HANDLE_EVENT)
        return ot_event_new(stub->is_timed);
    struct storage *storage = ot_storage_new(stub->runtime, stub->bytes, shortcut->new_storages, 1);
    if (storage) {
        storage->made = stub->made;
        storage->shape = stub->shape;
        atomic_init(&storage->version, stub->writes);
    }
    return storage;
}

static void release_made_objects(const struct taking *taking)
{
    for (uint32_t i = 0; i < taking->object_count; i++) {
        const struct object_stub *stub = &taking->shortcut->objects.items[i];
        if (stub->argument != NO_INDEX)
            continue;
        if (stub->kind == HANDLE_TENSOR)
            ot_storage_release(taking->objects[i]);
        else if (stub->kind == HANDLE_STREAM)
            ot_stream_release(taking->objects[i]);
        else
            ot_event_release(taking->objects[i]);
    }
}

static int64_t offset_of(const struct taking *taking, const struct object_stub *stub)
{
    return stub->argument == NO_INDEX ? 0
                                      : taking->arguments[stub->argument].tensor->geometry.offset;
}

static bool bind_objects(struct taking *taking)
{
    const struct shortcut *shortcut = taking->shortcut;
    struct bindings *bindings = &taking->bindings;
    for (uint32_t i = 0; i < bindings->storages.count; i++)
        bindings->storages.items[i] = (struct bound_storage){&temporary, 0};
    for (uint32_t i = 0; i < shortcut->objects.count; i++, taking->object_count++) {
        const struct object_stub *stub = &shortcut->objects.items[i];
        void *object = stub->argument == NO_INDEX
                           ? make_object(shortcut, stub)
                           : (void *)identity_of(&taking->arguments[stub->argument]);
        if (!object)
            return false;
        taking->objects[i] = object;
        if (stub->binding == NO_INDEX)
            continue;
        if (stub->kind == HANDLE_TENSOR)
            bindings->storages.items[stub->binding] =
                (struct bound_storage){object, offset_of(taking, stub) + stub->offset};
        else if (stub->kind == HANDLE_STREAM)
            bindings->streams.items[stub->binding] = object;
        else
            bindings->events.items[stub->binding] = object;
    }
    return true;
}

static __attribute__((cold)) void refuse_wide_scalar(call_site launch, int64_t value)
{
    char place[PLACE_BYTES];
    ot_site_describe(launch, place);
    ot_fail_with_hint(FAIL_ARGUMENT, "declare it as i64",
                      "a parameter of the launch at %s is i32, which cannot hold %" PRId64, place,
                      value);
}

static void compute_scalars(struct taking *taking, uint32_t argument_count)
{
    const struct shortcut *shortcut = taking->shortcut;
    union number *values = taking->values;
    for (uint32_t i = 0; i < argument_count; i++)
        if (taking->arguments[i].kind == HANDLE_TENSOR && !taking->arguments[i].tensor->storage)
            values[i] = taking->arguments[i].tensor->value;
    optrace_dtype dtype;
    for (uint32_t i = 0; i < shortcut->steps.count; i++)
        values[argument_count + i] =
            ot_scalar_step_compute(&shortcut->steps.items[i], values, &dtype);
    for (uint32_t i = 0; i < shortcut->narrowed.count; i++) {
        int64_t value = values[shortcut->narrowed.items[i].value].whole;
        if (value < INT32_MIN || value > INT32_MAX)
            refuse_wide_scalar(shortcut->narrowed.items[i].launch, value);
    }
    if (!shortcut->patches.count)
        return;
    union number *scalars = taking->bindings.scalars.items;
    memcpy(scalars, shortcut->bindings.scalars.items,
           shortcut->bindings.scalars.count * sizeof *scalars);
    for (uint32_t i = 0; i < shortcut->patches.count; i++)
        scalars[shortcut->patches.items[i].binding] = values[shortcut->patches.items[i].value];
}

static uint64_t make_view(struct context *context, const struct taking *taking,
                          const struct result_stub *stub)
{
    struct tensor *tensor =
        ot_tensor_new_on(context, taking->objects[stub->object], stub->dtype, &stub->geometry);
    uint32_t argument = taking->shortcut->objects.items[stub->object].argument;
    if (tensor && argument != NO_INDEX) {
        const struct tensor *given = taking->arguments[argument].tensor;
        tensor->geometry.offset += given->geometry.offset;
        tensor->alias_set = stub->is_detached ? ot_new_alias_set() : given->alias_set;
    }
    return handle_of(tensor).id;
}

static uint64_t make_result(struct context *context, const struct taking *taking,
                            const struct result_stub *stub)
{
    if (stub->kind == HANDLE_SIZE)
        return ot_sym_constant(stub->constant.whole).id;
    if (stub->kind == HANDLE_STREAM)
        return ot_op_alias_stream(context, taking->objects[stub->object]).id;
    if (stub->kind == HANDLE_EVENT)
        return ot_op_alias_event(context, taking->objects[stub->object]).id;
    if (stub->object != NO_INDEX)
        return make_view(context, taking, stub);
    union number number = stub->value == NO_INDEX ? stub->constant : taking->values[stub->value];
    return handle_of(ot_tensor_new_scalar(context, stub->dtype, number)).id;
}

static void count_writes(const struct context *context, const struct taking *taking)
{
    for (uint32_t i = 0; i < taking->object_count; i++) {
        const struct object_stub *stub = &taking->shortcut->objects.items[i];
        struct storage *storage = taking->objects[i];
        if (!stub->writes || stub->argument == NO_INDEX)
            continue;
        atomic_fetch_add_explicit(&storage->version, stub->writes, memory_order_relaxed);
        if (atomic_load_explicit(&storage->watches, memory_order_relaxed))
            ot_watches_see_write(context, storage, NULL);
    }
}

static bool make_room(struct taking *taking, struct scratch *scratch, uint32_t argument_count)
{
    const struct shortcut *shortcut = taking->shortcut;
    struct bindings *bindings = &taking->bindings;
    size_t storage_words = WORDS_FOR(bindings->storages.count, struct bound_storage);
    size_t scalars = shortcut->patches.count ? bindings->scalars.count : 0;
    size_t values = (size_t)argument_count + shortcut->steps.count;
    if (!scratch_init(scratch, storage_words + scalars + values + shortcut->objects.count +
                                   bindings->streams.count + bindings->events.count))
        return false;
    bindings->storages.items = scratch_take(scratch, storage_words);
    if (scalars)
        bindings->scalars.items = scratch_take(scratch, scalars);
    bindings->streams.items = (struct stream **)scratch_take(scratch, bindings->streams.count);
    bindings->events.items = (struct event **)scratch_take(scratch, bindings->events.count);
    taking->values = scratch_take(scratch, values);
    taking->objects = (void **)scratch_take(scratch, shortcut->objects.count);
    return true;
}

void ot_shortcut_take(struct context *context, const struct shortcut *shortcut,
                      const struct arguments *arguments, optrace_value *out)
{
    struct taking taking = {
        .shortcut = shortcut, .arguments = arguments->list, .bindings = shortcut->bindings};
    struct scratch scratch;
    uint32_t made = 0;
    bool has_room = make_room(&taking, &scratch, arguments->count);
    if (has_room && bind_objects(&taking)) {
        compute_scalars(&taking, arguments->count);
        /* The results come first, so that a failure to make one changes nothing. */
        for (; made < shortcut->results.count && !ot_failed(); made++)
            out[made].tensor.id = make_result(context, &taking, &shortcut->results.items[made]);
    }
    if (shortcut->plan && !ot_failed()) {
        counter_add(COUNTER_CACHE_HITS, 1);
        ot_run_bound(shortcut->plan, &taking.bindings);
    }
    if (ot_failed())
        ot_drop_values(out, made);
    else
        count_writes(context, &taking);
    release_made_objects(&taking);
    if (has_room)
        scratch_release(&scratch);
}

void ot_shortcut_free(struct shortcut *shortcut)
{
    if (!shortcut)
        return;
    ot_plan_release(shortcut->plan);
    ARRAY_RELEASE(shortcut->bindings.scalars);
    ARRAY_RELEASE(shortcut->bindings.calls);
    ARRAY_RELEASE(shortcut->objects);
    ARRAY_RELEASE(shortcut->results);
    ARRAY_RELEASE(shortcut->steps);
    ARRAY_RELEASE(shortcut->narrowed);
    ARRAY_RELEASE(shortcut->patches);
    ot_free(shortcut);
}
