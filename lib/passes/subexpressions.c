/* Computes a value once where two nodes of one stream would compute it from the same memory. */
#include "passes/passes.h"

#include "core/hash_table.h"

#include <string.h>

struct storage_state {
    uint32_t replacement;
    uint32_t last_write; /* the node's index plus 1 */
};

struct sharer {
    struct graph *graph;
    struct storage_use *uses;
    struct storage_state *storages;
    struct index_map nodes_by_hash;
};

static uint64_t hash_node(const struct sharer *sharer, const struct node *node)
{
    uint64_t hash = (uint64_t)node->op << 40 | (uint64_t)node->axis << 32 | node->stream;
    if (node->constant_bytes)
        hash = XXH3_64bits_withSeed(node->constants, node->constant_bytes, hash);
    for (int position = 0; position < node->operand_count; position++) {
        const struct graph_view *view = operand_view(sharer->graph, node, position);
        uint64_t words[2] = {hash, view ? ot_view_hash(view) : node->operands[position]};
        hash = XXH3_64bits(words, sizeof words);
    }
    return hash;
}

static bool have_one_op(const struct node *a, const struct node *b)
{
    return a->op == b->op && a->dtype == b->dtype && a->axis == b->axis &&
           a->operand_count == b->operand_count && a->callee == b->callee &&
           a->constant_bytes == b->constant_bytes &&
           (!a->constant_bytes || memcmp(a->constants, b->constants, a->constant_bytes) == 0);
}

static bool computes_the_same(const struct sharer *sharer, uint32_t earlier_index,
                              const struct node *later)
{
    const struct graph *graph = sharer->graph;
    const struct node *earlier = &graph->nodes.items[earlier_index];
    const struct graph_view *first = result_view(graph, earlier),
                            *second = result_view(graph, later);
    if (!have_one_op(earlier, later) || earlier->stream != later->stream ||
        !ot_sized_equal(&first->geometry, &second->geometry) ||
        graph->storages.items[first->storage].dtype != graph->storages.items[second->storage].dtype)
        return false;
    for (int position = 0; position < later->operand_count; position++) {
        const struct graph_view *a = operand_view(graph, earlier, position);
        const struct graph_view *b = operand_view(graph, later, position);
        if (a && b
                ? !ot_views_equal(a, b) || sharer->storages[a->storage].last_write > earlier_index
                : earlier->operands[position] != later->operands[position])
            return false;
    }
    return true;
}

static bool may_replace(const struct sharer *sharer, const struct node *earlier, uint32_t storage)
{
    const struct graph *graph = sharer->graph;
    if (graph->storages.items[storage].escapes)
        return false;
    /* The outline does not know of the reads that an escaping storage would gain. */
    return !graph->storages.items[result_view(graph, earlier)->storage].escapes ||
           sharer->uses[storage].segment == earlier->segment;
}

static bool take_node(struct sharer *sharer, uint32_t index)
{
    struct graph *graph = sharer->graph;
    struct node *node = &graph->nodes.items[index];
    for (struct node_access access = {0}; node_next_access(graph, node, &access);) {
        struct storage_state *state = &sharer->storages[access.view->storage];
        if (access.writes)
            state->last_write = index + 1;
        else
            access.view->storage = state->replacement;
    }
    if (node->result_count != 1)
        return true;
    uint32_t storage = result_view(graph, node)->storage;
    if (!sharer->uses[storage].is_value || node->op == OP_WRITE)
        return true;
    uint32_t *twin = index_map_at(&sharer->nodes_by_hash, hash_node(sharer, node));
    if (!twin)
        return false;
    if (*twin == NO_INDEX || !computes_the_same(sharer, *twin, node) ||
        !may_replace(sharer, &graph->nodes.items[*twin], storage)) {
        *twin = index;
        return true;
    }
    uint32_t kept = result_view(graph, &graph->nodes.items[*twin])->storage;
    sharer->storages[storage].replacement = kept;
    node->dead = true;
    return true;
}

bool ot_share_subexpressions(struct compilation *compilation)
{
    struct graph *graph = &compilation->graph;
    struct sharer sharer = {.graph = graph, .uses = ot_graph_storage_uses(graph)};
    sharer.storages = ot_alloc_zeroed(graph->storages.count, sizeof *sharer.storages);
    bool ok = sharer.uses && sharer.storages;
    for (uint32_t i = 0; ok && i < graph->storages.count; i++)
        sharer.storages[i].replacement = i;
    for (uint32_t i = 0; ok && i < graph->nodes.count; i++)
        ok = !node_computes(&graph->nodes.items[i]) || take_node(&sharer, i);
    ot_free(sharer.uses);
    ot_free(sharer.storages);
    ot_index_map_release(&sharer.nodes_by_hash);
    return ok;
}
