#include "graph/key.h"

#include "core/arithmetic.h"
#include "graph/key_entries.h"

#include <string.h>

_Static_assert(MAX_NODE_ARGUMENTS < 1 << KEY_COUNT_BITS, "a node's counts fit in its entry");

static inline uint32_t words_for(size_t bytes)
{
    return (uint32_t)((bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t));
}

bool ot_key_add_constants(struct graph_key *key, const void *constants, uint32_t bytes)
{
    uint64_t *words = key_add_entry(key, TAG_CONSTANTS, 0, bytes, words_for(bytes));
    if (!words)
        return false;
    words[words_for(bytes) - 1] = 0;
    memcpy(words, constants, bytes);
    return true;
}

bool ot_key_add_callee(struct graph_key *key, struct callee *callee)
{
    uint64_t *words = key_add_entry(key, TAG_CALLEE, 0, key->callees.count, 1);
    if (words)
        *words = callee->serial;
    return words && ARRAY_PUSH(key->callees, callee_retain(callee));
}

bool ot_key_add_escape(struct graph_key *key, uint32_t storage)
{
    return key_add_entry(key, TAG_ESCAPE, 0, storage, 0);
}

bool ot_key_add_event(struct graph_key *key, bool escapes)
{
    return key_add_entry(key, TAG_EVENT, escapes, 0, 0);
}

bool ot_key_add_target(struct graph_key *key, const struct target *target)
{
    uint64_t *words = key_add_entry(key, TAG_TARGET, 0, 0, 1);
    if (words)
        *words = (uintptr_t)target;
    return words;
}

bool ot_key_finish(struct graph_key *key, uint32_t stream_count, bool traced)
{
    return key_add_entry(key, TAG_END, traced + 2U * key->is_deterministic, stream_count, 0);
}

void ot_key_hint_free_axes(struct graph_key *key, const struct geometry *geometry, unsigned axes)
{
    struct key_hints *hints = &key->hints;
    for (int axis = 0; axis < geometry->rank; axis++) {
        int at = 0;
        while (at < hints->marked_count && hints->marked[at] != geometry->shape[axis])
            at++;
        if (axes >> axis & 1 && at == hints->marked_count && at < MAX_MARKED_EXTENTS)
            hints->marked[hints->marked_count++] = geometry->shape[axis];
    }
}

void ot_key_clear(struct graph_key *key)
{
    key->is_deterministic = false;
    key->hints.is_recompiled = false;
    key->hints.marked_count = 0;
    while (key->callees.count)
        ot_callee_release(key->callees.items[--key->callees.count]);
    key->words.count = key->view_count = 0;
}

void ot_key_release(struct graph_key *key)
{
    ot_key_clear(key);
    ARRAY_RELEASE(key->words);
    ARRAY_RELEASE(key->callees);
}

/* One entry of a key, and the sizes that replace its numbers. */
struct entry {
    const uint64_t *words;
    const struct size *sizes;
};

static struct size size_in(struct entry entry, int at)
{
    return entry.sizes && entry.sizes[at].bits ? entry.sizes[at]
                                               : size_of((int64_t)entry.words[at]);
}

static bool decode_view(struct graph *graph, uint32_t storage, int rank, struct entry entry)
{
    struct sized_geometry geometry = {.rank = rank, .offset = size_in(entry, 1)};
    for (int axis = 0; axis < rank; axis++) {
        geometry.shape[axis] = size_in(entry, 2 + 2 * axis);
        geometry.strides[axis] = size_in(entry, 3 + 2 * axis);
    }
    struct size *origin = &graph->storages.items[storage].origin;
    *origin = size_max(*origin, size_sub(size_of(0), geometry.offset));
    return ot_graph_add_view(graph, storage, &geometry) != NO_INDEX;
}

static bool decode_fresh(struct graph *graph, optrace_dtype dtype, int rank, struct entry entry)
{
    struct size shape[OPTRACE_MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = size_in(entry, 1 + axis);
    return ot_graph_add_temporary(graph, dtype, rank, shape, 0) != NO_INDEX;
}

/* A launch's grid becomes sizes where it lies. */
static bool decode_constants(struct graph *graph, uint32_t bytes, struct entry entry)
{
    struct node *node = &graph->nodes.items[graph->nodes.count - 1];
    struct size *constants = ot_graph_keep(graph, entry.words + 1, bytes);
    for (int axis = 0; constants && node->is_opaque && axis < GRID_AXES; axis++)
        constants[axis] = size_in(entry, 1 + axis);
    node->constant_bytes = bytes;
    node->constants = constants;
    return constants;
}

static bool decode_node(struct graph *graph, uint32_t counts, uint32_t stream,
                        const uint64_t *words)
{
    uint64_t fields = words[1];
    struct node node = {.op = (uint16_t)fields,
                        .dtype = fields >> 16 & 15,
                        .axis = fields >> 20 & 15,
                        .race_policy = fields >> 24 & 15,
                        .is_opaque = fields & KEY_OPAQUE_BIT,
                        .stream = stream,
                        .other = (uint32_t)(fields >> 32),
                        .call = graph->nodes.count,
                        .operand_count = counts & ((1 << KEY_COUNT_BITS) - 1),
                        .result_count = (uint16_t)(counts >> KEY_COUNT_BITS)};
    uint32_t arguments[MAX_NODE_ARGUMENTS];
    for (int i = 0; i < node.operand_count + node.result_count; i += 2) {
        arguments[i] = (uint32_t)words[2 + i / 2];
        arguments[i + 1] = (uint32_t)(words[2 + i / 2] >> 32);
    }
    return ot_graph_set_arguments(graph, &node, arguments) && ARRAY_PUSH(graph->nodes, node);
}

static bool decode_entry(const struct graph_key *key, struct graph *graph, struct entry entry)
{
    uint64_t head = entry.words[0];
    uint32_t small = (uint32_t)head >> 8, large = (uint32_t)(head >> 32);
    switch (key_tag_of(head)) {
    case TAG_EXTERNAL:
        return ARRAY_PUSH(
            graph->storages,
            (struct graph_storage){.dtype = (optrace_dtype)small,
                                   .external = true,
                                   .anchored = large && !(entry.sizes && entry.sizes->bits)});
    case TAG_FRESH:
        return decode_fresh(graph, (optrace_dtype)large, (int)small, entry);
    case TAG_VIEW:
        return decode_view(graph, large, (int)small, entry);
    case TAG_SCALAR:
        return ARRAY_PUSH(graph->scalars, (optrace_dtype)small);
    case TAG_NODE:
        return decode_node(graph, small, large, entry.words);
    case TAG_CONSTANTS:
        return decode_constants(graph, large, entry);
    case TAG_CALLEE:
        graph->nodes.items[graph->nodes.count - 1].callee = key->callees.items[large];
        return true;
    case TAG_ESCAPE:
        graph->storages.items[large].escapes = true;
        return true;
    case TAG_EVENT:
        return ARRAY_PUSH(graph->event_escapes, small != 0);
    case TAG_TARGET:
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): the word is an address */
        return ARRAY_PUSH(graph->targets, (const struct target *)(uintptr_t)entry.words[1]);
    case TAG_END:
        graph->traced = small & 1;
        graph->is_deterministic = small >> 1;
        graph->stream_count = large;
        break;
    }
    return true;
}

bool ot_key_decode(const struct graph_key *key, const struct size *sizes, struct graph *graph)
{
    *graph = (struct graph){0};
    for (uint32_t at = 0; at < key->words.count; at += key_entry_length(key->words.items[at]))
        if (!decode_entry(key, graph,
                          (struct entry){key->words.items + at, sizes ? sizes + at : NULL}))
            return false;
    /* Offsets were taken from the storage's first view, so some may be negative. */
    for (uint32_t i = 0; i < graph->views.count; i++) {
        struct graph_view *view = &graph->views.items[i];
        view->geometry.offset =
            size_add(view->geometry.offset, graph->storages.items[view->storage].origin);
    }
    return ot_graph_number_segments(graph);
}
