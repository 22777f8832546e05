#include "graph/key.h"

#include "core/arithmetic.h"

#include <string.h>

enum tag {
    TAG_EXTERNAL,
    TAG_FRESH,
    TAG_VIEW,
    TAG_SCALAR,
    TAG_NODE,
    TAG_ESCAPE,
    TAG_EVENT,
    TAG_END
};

/* A node's call and segment follow from its position, and are left out. */
enum { NODE_WORDS = offsetof(struct node, call) / sizeof(uint64_t) };
_Static_assert(offsetof(struct node, call) == 32, "a node has no padding");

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

bool ot_key_add_node(struct graph_key *key, const struct node *node)
{
    uint64_t *words = add_entry(key, TAG_NODE, 0, 0, NODE_WORDS);
    if (words)
        memcpy(words, node, NODE_WORDS * sizeof *words);
    return words;
}

bool ot_key_add_escape(struct graph_key *key, uint32_t storage)
{
    return add_entry(key, TAG_ESCAPE, 0, storage, 0);
}

bool ot_key_add_event(struct graph_key *key, bool escapes)
{
    return add_entry(key, TAG_EVENT, escapes, 0, 0);
}

bool ot_key_finish(struct graph_key *key, uint32_t stream_count, bool traced)
{
    return add_entry(key, TAG_END, traced, stream_count, 0);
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

static bool decode_entry(struct graph *graph, const uint64_t **at)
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
        struct node node = {.call = graph->nodes.count};
        memcpy(&node, *at, NODE_WORDS * sizeof **at);
        *at += NODE_WORDS;
        return ARRAY_PUSH(graph->nodes, node);
    }
    case TAG_ESCAPE:
        graph->storages.items[large].escapes = true;
        return true;
    case TAG_EVENT:
        return ARRAY_PUSH(graph->event_escapes, small != 0);
    case TAG_END:
        graph->traced = small;
        graph->stream_count = large;
        break;
    }
    return true;
}

bool ot_key_decode(const struct graph_key *key, struct graph *graph)
{
    *graph = (struct graph){0};
    for (const uint64_t *at = key->words.items; at < key->words.items + key->words.count;)
        if (!decode_entry(graph, &at))
            return false;
    /* Offsets were taken from the storage's first view, so some may be negative. */
    for (uint32_t i = 0; i < graph->views.count; i++) {
        struct graph_view *view = &graph->views.items[i];
        view->geometry.offset += graph->storages.items[view->storage].origin;
    }
    return ot_graph_number_segments(graph);
}
