#include "function/arguments.h"

#include "trace/placement.h"
#include "trace/state.h"
#include "trace/sym.h"

#include <stdio.h>
#include <string.h>

enum { ARGUMENT_WORDS = 4 + 2 * OPTRACE_MAX_RANK, AMBIENT_WORDS = 3, MAX_COMPARED = 12 };

static bool is_value_kind(enum handle_kind kind)
{
    return kind == HANDLE_TENSOR || kind == HANDLE_STREAM || kind == HANDLE_EVENT;
}

bool ot_check_value(optrace_value value, const char *list, int index)
{
    uint64_t id = value.tensor.id;
    enum handle_kind kind = is_value_kind(handle_kind_of(id)) ? handle_kind_of(id) : HANDLE_TENSOR;
    int64_t size;
    if (handle_find(id, kind) || ot_sym_find(value.sym, &size))
        return true;
    char name[32];
    snprintf(name, sizeof name, "%s[%d]", list, index);
    if (handle_is_size(id))
        return ot_check_sym(value.sym, name);
    if (!id && strcmp(list, "out") == 0)
        return ot_fail_with_hint(FAIL_NULL_HANDLE, "a body sets every one of its results",
                                 "the body has left '%s' null", name);
    ot_handle_refuse(id, kind, name);
    return false;
}

void ot_drop_values(optrace_value *values, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        uint64_t id = values[i].tensor.id;
        if (id && !handle_is_size(id))
            ot_free_handle(id, handle_kind_of(id), "out");
        values[i].tensor.id = 0;
    }
}

static inline bool resolve(struct argument *argument, uint64_t id)
{
    argument->id = id;
    if (handle_is_size(id)) {
        argument->kind = HANDLE_SIZE;
        return ot_sym_find((optrace_sym){id}, &argument->size);
    }
    argument->kind = handle_kind_of(id);
    const struct handle_slot *slot = argument->kind ? handle_find(id, argument->kind) : NULL;
    argument->object = slot ? slot->object : NULL;
    return slot;
}

static void find_firsts_by_comparing(struct argument *list, uint32_t count)
{
    const void *identities[MAX_COMPARED];
    for (uint32_t i = 0; i < count; i++) {
        identities[i] = identity_of(&list[i]);
        uint32_t first = identities[i] ? 0 : i;
        while (identities[first] != identities[i])
            first++;
        list[i].first = first;
    }
}

/* The table has twice as many entries as the list. */
static void find_firsts_by_hashing(struct argument *list, uint32_t count, uint32_t *table)
{
    uint64_t entries = 2 * (uint64_t)count;
    memset(table, 0xff, entries * sizeof *table);
    for (uint32_t i = 0; i < count; i++) {
        const void *identity = identity_of(&list[i]);
        list[i].first = i;
        if (!identity)
            continue;
        uint64_t at = ((uintptr_t)identity * UINT64_C(0x9e3779b97f4a7c15) >> 32) * entries >> 32;
        while (table[at] != NO_INDEX && identity_of(&list[table[at]]) != identity)
            at = at + 1 < entries ? at + 1 : 0;
        if (table[at] == NO_INDEX)
            table[at] = i;
        list[i].first = table[at];
    }
}

/* A gradient scope in the body tells a tensor from a detached view of it. */
static uint64_t first_of_alias_set(const struct argument *list, const struct tensor *tensor)
{
    uint64_t first = 0;
    while (list[first].kind != HANDLE_TENSOR ||
           alias_set_of(list[first].tensor) != alias_set_of(tensor))
        first++;
    return first;
}

/* Only a view's distance from the first of its storage counts, so a new offset is no new call.
 * But a plan may have taken a view at offset 0 for all of its storage, which cannot move. */
static inline uint64_t *sign_tensor(const struct argument *list, const struct argument *argument,
                                    uint64_t *at)
{
    const struct tensor *tensor = argument->tensor;
    const struct geometry *geometry = &tensor->geometry;
    const struct storage *storage = tensor->storage;
    uint64_t *head = at++;
    *head |= (uint64_t)tensor->dtype << 8 | (uint64_t)geometry->rank << 12;
    if (!storage)
        return at;
    uint64_t state = atomic_load_explicit(&storage->state, memory_order_acquire);
    *head |= (state + 1) << 16 | (uint64_t)(geometry->offset == 0) << 20 |
             (uint64_t)storage_is_host(storage) << 21;
    if (tensor->alias_set != list[argument->first].tensor->alias_set) {
        *head |= 1U << 22;
        *at++ = first_of_alias_set(list, tensor);
    }
    *at++ = (uintptr_t)storage->runtime;
    *at++ = (uint64_t)(geometry->offset - list[argument->first].tensor->geometry.offset);
    for (int axis = 0; axis < geometry->rank; axis++) {
        *at++ = (uint64_t)geometry->shape[axis];
        *at++ = (uint64_t)geometry->strides[axis];
    }
    return at;
}

static inline uint64_t *sign_argument(const struct argument *list, const struct argument *argument,
                                      uint64_t *at)
{
    *at = argument->kind | (uint64_t)argument->first << 32;
    switch (argument->kind) {
    case HANDLE_TENSOR:
        return sign_tensor(list, argument, at);
    case HANDLE_EVENT:
        return at + 1;
    case HANDLE_STREAM:
        at[1] = (uintptr_t)argument->stream->runtime;
        break;
    case HANDLE_SIZE:
        at[1] = (uint64_t)argument->size;
        break;
    default:
        at[1] = argument->id;
    }
    return at + 2;
}

static uint64_t *sign_ambient(const struct context *context, const struct script *script,
                              uint64_t *at)
{
    const struct ambient *ambient = &context->ambient;
    *at++ = (uintptr_t)ambient->handler;
    *at++ = ambient->chosen_race_policy | (uint64_t)ambient->autocasts << 8 |
            (uint64_t)ambient->is_deterministic << 9 | (uint64_t)ambient->is_inference << 10 |
            (uint64_t)may_add_branches(context, script) << 12 |
            (uint64_t)ambient->autocast_dtype << 24 | (uint64_t)ambient->label << 32;
    for (const struct scope *scope = NULL;
         script->asks_state && (scope = outer_state_scope(context, scope));) {
        *at++ = (uintptr_t)scope->subject;
        *at++ = (uint64_t)scope->value;
    }
    return at;
}

static bool resolve_all(struct arguments *arguments, const struct script *script,
                        const optrace_value *in, const optrace_value *outside)
{
    struct argument *list = arguments->list;
    uint32_t at = 0;
    while (at < script->inputs && resolve(&list[at], in[at].tensor.id))
        at++;
    for (uint32_t i = 0; at == script->inputs + i && i < script->outside.count; i++)
        at += resolve(&list[at], outside ? outside[i].tensor.id : script->outside.items[i].id);
    arguments->dead = at + 1 < arguments->guarded ? at : NO_INDEX;
    return arguments->dead == NO_INDEX;
}

bool ot_arguments_bind(struct arguments *arguments, const struct context *context,
                       const struct script *script, const optrace_value *in,
                       const optrace_value *outside)
{
    uint32_t guarded = arguments->guarded = script->inputs + script->outside.count + 1;
    uint32_t devices = atomic_load_explicit(&ot_runtime_count, memory_order_acquire);
    uint32_t count = arguments->count = guarded + (devices > 1 ? devices : 0);
    size_t list_words = WORDS_FOR(count, struct argument);
    size_t signature_words = (size_t)count * ARGUMENT_WORDS + AMBIENT_WORDS +
                             (script->asks_state ? 2 * (size_t)context->scopes.count : 0);
    arguments->dead = NO_INDEX;
    if (!scratch_init(&arguments->scratch, list_words + signature_words))
        return false;
    struct argument *list = arguments->list = scratch_take(&arguments->scratch, list_words);
    uint64_t *at = arguments->signature = scratch_take(&arguments->scratch, signature_words);
    if (!resolve_all(arguments, script, in, outside)) {
        arguments_release(arguments);
        return false;
    }
    list[guarded - 1] = (struct argument){.kind = HANDLE_STREAM, .stream = context->ambient.stream};
    for (uint32_t i = guarded; i < count; i++)
        list[i] =
            (struct argument){.kind = HANDLE_STREAM,
                              .stream = ot_current_stream_on(context, ot_runtime_at(i - guarded))};
    if (count <= MAX_COMPARED)
        find_firsts_by_comparing(list, count);
    else
        find_firsts_by_hashing(list, count, (uint32_t *)(void *)at);
    at = sign_ambient(context, script, at);
    for (uint32_t i = 0; i < count; i++)
        at = sign_argument(list, &list[i], at);
    arguments->signature_words = (uint32_t)(at - arguments->signature);
    return true;
}
