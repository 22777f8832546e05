#include "graph/graph.h"

#include "core/hash_table.h"

#include <string.h>

uint32_t ot_graph_add_view(struct graph *graph, uint32_t storage,
                           const struct sized_geometry *geometry)
{
    struct graph_view view = {storage, *geometry};
    return ARRAY_PUSH(graph->views, view) ? graph->views.count - 1 : NO_INDEX;
}

uint32_t ot_graph_add_temporary(struct graph *graph, optrace_dtype dtype, int rank,
                                const struct size *shape, uint32_t stream)
{
    struct sized_geometry geometry = ot_sized_row_major(rank, shape);
    struct graph_storage storage = {.dtype = dtype,
                                    .anchored = true,
                                    .elements = sized_elements(&geometry),
                                    .first_stream = stream};
    if (!ARRAY_PUSH(graph->storages, storage))
        return NO_INDEX;
    return ot_graph_add_view(graph, graph->storages.count - 1, &geometry);
}

/* A block starts with the count of its words that are used, that one included. */
void *ot_graph_keep(struct graph *graph, const void *data, size_t bytes)
{
    enum { BLOCK_WORDS = 120 };
    size_t words = (bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t);
    uint64_t *block = graph->kept.count ? graph->kept.items[graph->kept.count - 1] : NULL;
    if (!block || *block + words > BLOCK_WORDS) {
        size_t room = words < BLOCK_WORDS ? BLOCK_WORDS : 1 + words;
        block = ARRAY_RESERVE(graph->kept, 1) ? ot_alloc(room * sizeof *block) : NULL;
        if (!block)
            return NULL;
        *block = 1;
        graph->kept.items[graph->kept.count++] = block;
    }
    uint64_t *copy = block + *block;
    *block += words;
    return bytes ? memcpy(copy, data, bytes) : copy;
}

bool ot_graph_set_arguments(struct graph *graph, struct node *node, const void *arguments)
{
    size_t count = (size_t)node->operand_count + node->result_count;
    if (count == 0)
        return true;
    node->operands = ot_graph_keep(graph, arguments, count * sizeof *node->operands);
    node->results = node->operands ? node->operands + node->operand_count : NULL;
    return node->operands;
}

struct size ot_largest_argument(const struct graph *graph, const struct node *node)
{
    struct size largest = size_of(0);
    for (struct node_access access = {0}; node_next_access(graph, node, &access);) {
        struct size elements = sized_elements(&access.view->geometry);
        largest = size_hint(elements) > size_hint(largest) ? elements : largest;
    }
    return largest;
}

uint64_t ot_view_hash(const struct graph_view *view)
{
    const struct sized_geometry *geometry = &view->geometry;
    int64_t words[2 + 2 * OPTRACE_MAX_RANK] = {view->storage, geometry->offset.bits};
    size_t count = 2;
    for (int axis = 0; axis < geometry->rank; axis++) {
        words[count++] = geometry->shape[axis].bits;
        words[count++] = size_is(geometry->shape[axis], 1) ? 0 : geometry->strides[axis].bits;
    }
    return XXH3_64bits(words, count * sizeof *words);
}

bool ot_views_equal(const struct graph_view *a, const struct graph_view *b)
{
    return a->storage == b->storage && ot_sized_equal(&a->geometry, &b->geometry);
}

bool ot_graph_number_segments(struct graph *graph)
{
    uint32_t *current = ot_alloc_zeroed(graph->stream_count, sizeof *current);
    if (!current)
        return false;
    uint32_t count = 0;
    for (uint32_t stream = 0; stream < graph->stream_count; stream++)
        current[stream] = count++;
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        struct node *node = &graph->nodes.items[i];
        node->segment = current[node->stream];
        if (node->dead || node_computes(node))
            continue;
        current[node->stream] = count++;
        if (node->op == OP_WAIT_STREAM)
            current[node->other] = count++;
    }
    ot_free(current);
    return true;
}

static void note_access(struct storage_use *use, const struct node *node)
{
    if (use->accesses++ == 0)
        use->segment = node->segment;
    else if (use->segment != node->segment)
        use->segment = NO_INDEX;
}

struct storage_use *ot_graph_storage_uses(const struct graph *graph)
{
    struct storage_use *uses = ot_alloc_zeroed(graph->storages.count, sizeof *uses);
    for (uint32_t i = 0; uses && i < graph->nodes.count; i++) {
        const struct node *node = &graph->nodes.items[i];
        if (!node_computes(node))
            continue;
        for (struct node_access access = {0}; node_next_access(graph, node, &access);) {
            const struct graph_view *view = access.view;
            const struct graph_storage *storage = &graph->storages.items[view->storage];
            struct storage_use *use = &uses[view->storage];
            if (access.writes) {
                use->is_value = use->accesses == 0 && !storage->external && !node->is_opaque &&
                                ot_sized_is_row_major(&view->geometry) &&
                                size_equal(sized_elements(&view->geometry), storage->elements);
                use->writer = i;
            }
            note_access(use, node);
        }
    }
    return uses;
}

void ot_graph_release(struct graph *graph)
{
    for (uint32_t i = 0; i < graph->kept.count; i++)
        ot_free(graph->kept.items[i]);
    ARRAY_RELEASE(graph->kept);
    ARRAY_RELEASE(graph->storages);
    ARRAY_RELEASE(graph->views);
    ARRAY_RELEASE(graph->nodes);
    ARRAY_RELEASE(graph->scalars);
    ARRAY_RELEASE(graph->event_escapes);
    ARRAY_RELEASE(graph->targets);
    ot_size_table_free(graph->sizes);
    graph->sizes = NULL;
}
