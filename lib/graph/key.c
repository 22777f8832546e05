#include "graph/key.h"

#include "core/arithmetic.h"

#include <string.h>

enum tag {
    TAG_EXTERNAL,
    TAG_FRESH,
    TAG_VIEW,
    TAG_SCALAR,
    TAG_NODE,
    TAG_CONSTANTS,
    TAG_CALLEE,
    TAG_ESCAPE,
    TAG_EVENT,
    TAG_TARGET,
    TAG_END
};

/* A node's call and segment follow from its position, and are left out. */
enum { NODE_WORDS = offsetof(struct node, call) / sizeof(uint64_t) };
_Static_assert(offsetof(struct node, call) == 16, "a node has no padding");

static inline uint32_t words_for(size_t bytes)
{
    return (uint32_t)((bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t));
}

/* Starts an entry, whose first word holds a tag and two fields, and gives its other words. */
static inline uint64_t *add_entry(struct graph_key *key, enum tag tag, uint32_t small,
                                  uint32_t large, uint32_t more_words)
{
    if (!ARRAY_RESERVE(key->words, 1 + more_words))
        return NULL;
    uint64_t *entry = key->words.items + key->words.count;
    key->words.count += 1 + more_words;
    entry[0] = tag | small << 8 | (uint64_t)large << 32;
    return entry + 1;
}

bool ot_key_add_external(struct graph_key *key, optrace_dtype dtype, bool anchored)
{
    return add_entry(key, TAG_EXTERNAL, dtype, anchored, 0);
}

bool ot_key_add_fresh(struct graph_key *key, optrace_dtype dtype, const struct geometry *geometry)
{
    uint32_t rank = (uint32_t)geometry->rank;
    uint64_t *words = add_entry(key, TAG_FRESH, rank, dtype, rank);
    if (!words)
        return false;
    for (uint32_t axis = 0; axis < rank; axis++)
        words[axis] = (uint64_t)geometry->shape[axis];
    key->view_count++;
    return true;
}

bool ot_key_add_view(struct graph_key *key, uint32_t storage, const struct geometry *geometry,
                     int64_t offset)
{
    uint32_t rank = (uint32_t)geometry->rank;
    uint64_t *words = add_entry(key, TAG_VIEW, rank, storage, 1 + 2 * rank);
    if (!words)
        return false;
    *words++ = (uint64_t)offset;
    for (uint32_t axis = 0; axis < rank; axis++) {
        *words++ = (uint64_t)geometry->shape[axis];
        *words++ = geometry->shape[axis] == 1 ? 0 : (uint64_t)geometry->strides[axis];
    }
    key->view_count++;
    return true;
}

bool ot_key_add_scalar(struct graph_key *key, optrace_dtype dtype)
{
    return add_entry(key, TAG_SCALAR, dtype, 0, 0);
}

bool ot_key_add_node(struct graph_key *key, const struct node *node, uint32_t *arguments)
{
    uint32_t count = (uint32_t)node->operand_count + node->result_count, pairs = (count + 1) / 2;
    uint64_t *words =
        add_entry(key, TAG_NODE, node->operand_count, node->result_count, NODE_WORDS + pairs);
    if (!words)
        return false;
    memcpy(words, node, NODE_WORDS * sizeof *words);
    arguments[count] = 0;
    /* Nearly every node has two pairs at most, and these copies need no call. */
    if (pairs == 2)
        memcpy(words + NODE_WORDS, arguments, 2 * sizeof *words);
    else if (pairs == 1)
        memcpy(words + NODE_WORDS, arguments, sizeof *words);
    else
        memcpy(words + NODE_WORDS, arguments, pairs * sizeof *words);
    return true;
}

bool ot_key_add_constants(struct graph_key *key, const void *constants, uint32_t bytes)
{
    uint64_t *words = add_entry(key, TAG_CONSTANTS, 0, bytes, words_for(bytes));
    if (!words)
        return false;
    words[words_for(bytes) - 1] = 0;
    memcpy(words, constants, bytes);
    return true;
}

bool ot_key_add_callee(struct graph_key *key, struct callee *callee)
{
    uint64_t *words = add_entry(key, TAG_CALLEE, 0, key->callees.count, 1);
    if (words)
        *words = callee->serial;
    return words && ARRAY_PUSH(key->callees, callee_retain(callee));
}

bool ot_key_add_escape(struct graph_key *key, uint32_t storage)
{
    return add_entry(key, TAG_ESCAPE, 0, storage, 0);
}

bool ot_key_add_event(struct graph_key *key, bool escapes)
{
    return add_entry(key, TAG_EVENT, escapes, 0, 0);
}

bool ot_key_add_target(struct graph_key *key, const struct target *target)
{
    uint64_t *words = add_entry(key, TAG_TARGET, 0, 0, 1);
    if (words)
        *words = (uintptr_t)target;
    return words;
}

bool ot_key_finish(struct graph_key *key, uint32_t stream_count, bool traced)
{
    return add_entry(key, TAG_END, traced + 2U * key->is_deterministic, stream_count, 0);
}

void ot_key_hint_free_axes(struct graph_key *key, const struct geometry *geometry, unsigned axes)
{
    key->hints.has_free_sizes = true;
    for (int axis = 0; axis < geometry->rank; axis++)
        if (axes >> axis & 1)
            key->hints.free_sizes |= size_bit(geometry->shape[axis]);
}

void ot_key_clear(struct graph_key *key)
{
    key->is_deterministic = false;
    key->hints = (struct key_hints){0};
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

static bool decode_view(struct graph *graph, uint32_t storage, int rank, const uint64_t **at)
{
    struct geometry geometry = {.rank = rank, .offset = (int64_t) * (*at)++};
    for (int axis = 0; axis < rank; axis++) {
        geometry.shape[axis] = (int64_t) * (*at)++;
        geometry.strides[axis] = (int64_t) * (*at)++;
    }
    int64_t *origin = &graph->storages.items[storage].origin;
    *origin = max_i64(*origin, -geometry.offset);
    return ot_graph_add_view(graph, storage, &geometry) != NO_INDEX;
}

static bool decode_entry(const struct graph_key *key, struct graph *graph, const uint64_t **at)
{
    uint64_t head = *(*at)++;
    uint32_t small = (uint32_t)head >> 8, large = (uint32_t)(head >> 32);
    switch ((enum tag)(head & UINT8_MAX)) {
    case TAG_EXTERNAL:
        return ARRAY_PUSH(graph->storages, (struct graph_storage){.dtype = (optrace_dtype)small,
                                                                  .external = true,
                                                                  .anchored = large});
    case TAG_FRESH: {
        const int64_t *shape = (const int64_t *)*at;
        *at += small;
        return ot_graph_add_temporary(graph, (optrace_dtype)large, (int)small, shape, 0) !=
               NO_INDEX;
    }
    case TAG_VIEW:
        return decode_view(graph, large, (int)small, at);
    case TAG_SCALAR:
        return ARRAY_PUSH(graph->scalars, (optrace_dtype)small);
    case TAG_NODE: {
        struct node node = {.call = graph->nodes.count,
                            .operand_count = (uint16_t)small,
                            .result_count = (uint16_t)large};
        memcpy(&node, *at, NODE_WORDS * sizeof **at);
        const uint64_t *arguments = *at + NODE_WORDS;
        *at = arguments + words_for((small + large) * sizeof(uint32_t));
        return ot_graph_set_arguments(graph, &node, arguments) && ARRAY_PUSH(graph->nodes, node);
    }
    case TAG_CONSTANTS: {
        struct node *node = &graph->nodes.items[graph->nodes.count - 1];
        node->constant_bytes = large;
        node->constants = ot_graph_keep(graph, *at, large);
        *at += words_for(large);
        return node->constants;
    }
    case TAG_CALLEE:
        graph->nodes.items[graph->nodes.count - 1].callee = key->callees.items[large];
        (*at)++;
        return true;
    case TAG_ESCAPE:
        graph->storages.items[large].escapes = true;
        return true;
    case TAG_EVENT:
        return ARRAY_PUSH(graph->event_escapes, small != 0);
    case TAG_TARGET:
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): the word is an address */
        return ARRAY_PUSH(graph->targets, (const struct target *)(uintptr_t) * (*at)++);
    case TAG_END:
        graph->traced = small & 1;
        graph->is_deterministic = small >> 1;
        graph->literal_sizes = graph->traced ? UINT64_MAX : 0;
        graph->stream_count = large;
        break;
    }
    return true;
}

bool ot_key_decode(const struct graph_key *key, struct graph *graph)
{
    *graph = (struct graph){0};
    for (const uint64_t *at = key->words.items; at < key->words.items + key->words.count;)
        if (!decode_entry(key, graph, &at))
            return false;
    /* Offsets were taken from the storage's first view, so some may be negative. */
    for (uint32_t i = 0; i < graph->views.count; i++) {
        struct graph_view *view = &graph->views.items[i];
        view->geometry.offset += graph->storages.items[view->storage].origin;
    }
    return ot_graph_number_segments(graph);
}
