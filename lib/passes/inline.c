/* Chooses the elementwise nodes that are computed wherever they are read, through any view, instead
 * of being stored.
 *
 * A walk backwards finds the values whose readers all want the same element in the same loop. Those
 * cost nothing to inline, and belong to that loop's node, their root. A walk forwards then weighs
 * each root, with all that belongs to it: to compute it again for each reader, or to store it. */
#include "passes/passes.h"

#include "core/hash_table.h"
#include "passes/algorithms.h"
#include "passes/lower.h"
#include "passes/products.h"

/* Bounds on what belongs to one root, and on what is computed more than once. */
enum { MAX_NODES = 48, MAX_LEAVES = 24 };

/* In simple instructions for each element. So little work hides behind one load from memory. */
enum { CHEAP_COST = 6, REMAP_COST = 2, INDEXING_COST = 24 };

/* A value that is made from far smaller ones is not stored to save so few repeats. */
enum { FEW_REPEATS = 3 };

struct memory_costs {
    int64_t cache_bytes;
    double cached, uncached; /* to load or store an element */
    double launch;           /* for all elements together */
};

/* A CPU runs small kernels one after another in a single launch. */
static const struct memory_costs cpu_costs = {1 << 20, 2, 24, 0},
                                 gpu_costs = {16 << 20, 12, 40, 1 << 20};

struct node_state {
    /* How it is read. A site stands for a loop, and a map from its positions to the value's. */
    int reads, loops;
    uint64_t site;
    bool has_many_sites, must_store;
    bool is_displaced;  /* it is read through a remap */
    bool is_factor;     /* a product reads it */
    bool is_staged;     /* as its large operand, or in making that */
    bool is_repeated;   /* likewise for many rows, and it is at most moved on its way there */
    bool shows_masks;   /* likewise, where those of a pad would slow the product */
    double evaluations; /* elements that the sites ask for */
    uint32_t root;

    int own_nodes, own_leaves;          /* of a root and what belongs to it */
    int nodes, loads, full_loads, cost; /* likewise, with the roots inlined into them */
    uint32_t last_full_load;            /* its storage plus 1 */
    uint32_t last_evaluation;           /* the latest node at which it would run */
};

struct inliner {
    const struct compilation *compilation;
    const struct graph *graph;
    struct node_state *states;
    bool *inlined;
};

static struct node_state *producer_of(const struct inliner *inliner, const struct graph_view *view)
{
    const struct storage_use *use = view ? &inliner->compilation->uses[view->storage] : NULL;
    return use && use->is_value ? &inliner->states[use->writer] : NULL;
}

static int64_t typical_elements(const struct sized_geometry *geometry)
{
    return size_hint(sized_elements(geometry));
}

static int64_t result_elements(const struct graph *graph, const struct node *node)
{
    return typical_elements(&result_view(graph, node)->geometry);
}

static bool may_inline(const struct inliner *inliner, uint32_t index)
{
    const struct node *node = &inliner->graph->nodes.items[index];
    if (!node_is_elementwise(node) || inliner->states[index].must_store ||
        (inliner->states[index].is_displaced && node_indexes(node) && node->op != OP_REMAP))
        return false;
    uint32_t storage = result_view(inliner->graph, node)->storage;
    const struct storage_use *use = &inliner->compilation->uses[storage];
    return use->is_value && use->segment != NO_INDEX &&
           !inliner->graph->storages.items[storage].escapes;
}

/* Repeats along the last axes are free: that work leaves the innermost loop. */
static double evaluations_of(struct sized_geometry operand)
{
    while (operand.rank && (size_is(operand.shape[operand.rank - 1], 1) ||
                            size_is(operand.strides[operand.rank - 1], 0)))
        operand.rank--;
    return (double)typical_elements(&operand);
}

static void note_site(struct node_state *producer, uint64_t site, uint32_t root, double evaluations)
{
    if (producer->reads++ && producer->site == site)
        return;
    producer->has_many_sites = producer->reads > 1;
    producer->loops += producer->reads == 1 || producer->root != root;
    producer->evaluations += evaluations;
    producer->site = site;
    producer->root = root;
}

/* The source can be inlined if the remapped axis is a whole axis of the node that makes it. */
static void note_remapping(struct inliner *inliner, uint32_t reader, struct node_state *producer)
{
    const struct graph *graph = inliner->graph;
    const struct node *node = &graph->nodes.items[reader];
    const struct node_state *state = &inliner->states[reader];
    const struct sized_geometry *source = &operand_view(graph, node, 0)->geometry;
    const struct node *maker = &graph->nodes.items[producer - inliner->states];
    struct size length = source->shape[node->axis], stride = source->strides[node->axis];
    producer->must_store |= !size_is(length, 1) && !size_is(stride, 0) &&
                            axis_like(&result_view(graph, maker)->geometry, length, stride) < 0;
    producer->is_displaced = true;
    /* A narrow border is hardly any more work. */
    double wanted = (double)result_elements(graph, node), own = (double)typical_elements(source);
    note_site(producer, XXH3_64bits_withSeed(&state->site, sizeof state->site, reader), state->root,
              wanted > own && wanted < 1.5 * own ? own : wanted);
}

static void note_factor(struct inliner *inliner, uint32_t reader, int position)
{
    const struct node *node = &inliner->graph->nodes.items[reader];
    const struct graph_view *view = operand_view(inliner->graph, node, position);
    struct operand_reading reading = ot_reading_of_operand(inliner->compilation, node, position);
    if (!reading.must_store && ot_library_takes(inliner->compilation, node))
        reading = (struct operand_reading){.must_store = true};
    struct node_state *producer = producer_of(inliner, view);
    producer->must_store |=
        reading.must_store || (reading.is_repeated && ot_is_epilogue(inliner->compilation, view));
    producer->is_factor = true;
    producer->is_staged |= reading.is_staged;
    producer->is_repeated |= reading.is_repeated;
    producer->shows_masks |= !reading.hides_masks;
    note_site(producer, (uint64_t)(position + 1) << 32 | reader, reader, reading.evaluations);
}

static void note_part_of_factor(struct inliner *inliner, uint32_t reader,
                                const struct graph_view *view)
{
    struct node_state *producer = producer_of(inliner, view), *state = &inliner->states[reader];
    if (!may_inline(inliner, reader))
        return;
    producer->is_staged |= state->is_staged;
    if (!only_moves(&inliner->graph->nodes.items[reader]))
        return;
    producer->must_store |= state->is_repeated && ot_is_epilogue(inliner->compilation, view);
    producer->is_repeated |= state->is_repeated;
    producer->shows_masks |= state->shows_masks;
}

static void note_read(struct inliner *inliner, uint32_t reader, int position)
{
    const struct graph *graph = inliner->graph;
    const struct node *node = &graph->nodes.items[reader];
    const struct graph_view *view = operand_view(graph, node, position);
    struct node_state *producer = producer_of(inliner, view), *state = &inliner->states[reader];
    if (!producer)
        return;
    if (node_is_product(node)) {
        note_factor(inliner, reader, position);
        return;
    }
    if (state->is_staged || state->is_repeated)
        note_part_of_factor(inliner, reader, view);
    const struct algorithm *algorithm = ot_algorithm_of(node);
    if (algorithm) {
        double reads = algorithm->reads ? algorithm->reads(graph, node, position) : 1;
        producer->must_store |= reads == 0;
        note_site(producer, (uint64_t)(position + 1) << 32 | reader, reader,
                  reads * (double)typical_elements(&view->geometry));
        return;
    }
    if (node->op == OP_REMAP) {
        note_remapping(inliner, reader, producer);
        return;
    }
    producer->is_displaced |= state->is_displaced && inliner->inlined[reader];
    if ((!node_is_elementwise(node) && !node_reduces(node)) ||
        (node_indexes(node) && position == 0)) {
        producer->must_store = true;
        return;
    }
    uint64_t site = state->site;
    int64_t elements = typical_elements(&view->geometry);
    double evaluations = (double)elements;
    bool broadcasts = !node_reduces(node) && elements != result_elements(graph, node);
    if (broadcasts ||
        node->operands[position] != graph->nodes.items[producer - inliner->states].results[0]) {
        struct graph_view seen = *view;
        const struct sized_geometry *space = &result_view(graph, node)->geometry;
        if (broadcasts)
            seen.geometry = ot_sized_expand(&view->geometry, space);
        site = XXH3_64bits_withSeed(&site, sizeof site, ot_view_hash(&seen));
        evaluations = evaluations_of(seen.geometry);
    }
    note_site(producer, site, state->root, evaluations);
}

/* Its readers have been placed. */
static void find_root(struct inliner *inliner, uint32_t index)
{
    const struct node *node = &inliner->graph->nodes.items[index];
    struct node_state *state = &inliner->states[index], *root = &inliner->states[state->root];
    if (may_inline(inliner, index) && state->reads && !state->has_many_sites &&
        state->evaluations <= (double)result_elements(inliner->graph, node)) {
        int leaves = root->own_leaves + node->operand_count - state->reads;
        /* What is cut off can rejoin the root's loop, but not from behind a remap. */
        int slack = state->is_displaced ? 2 : 1;
        inliner->inlined[index] = !node->operand_count || (root->own_nodes < slack * MAX_NODES &&
                                                           leaves <= slack * MAX_LEAVES);
        inliner->compilation->is_cut[index] = state->must_store = !inliner->inlined[index];
        if (inliner->inlined[index]) {
            root->own_nodes++;
            root->own_leaves = leaves;
            return;
        }
    }
    state->site = state->root = index;
    state->own_nodes = 1;
    state->own_leaves = node->operand_count;
}

static void add_to_root(struct inliner *inliner, uint32_t index)
{
    const struct graph *graph = inliner->graph;
    const struct node *node = &graph->nodes.items[index];
    uint32_t root_index = inliner->states[index].root;
    struct node_state *root = &inliner->states[root_index];
    int64_t elements = result_elements(graph, &graph->nodes.items[root_index]);
    root->nodes++;
    root->cost += node->op == OP_REMAP ? REMAP_COST
                  : node_indexes(node) ? INDEXING_COST
                                       : ot_formula_cost(node->op, dtype_computed(node->dtype));
    for (int position = 0; position < node->operand_count; position++) {
        const struct graph_view *view = operand_view(graph, node, position);
        const struct node_state *producer = producer_of(inliner, view);
        if (!view || (producer && producer->root == root_index))
            continue;
        bool is_full =
            typical_elements(&view->geometry) == elements && !ot_sized_repeats(&view->geometry);
        if (producer && inliner->inlined[producer - inliner->states]) {
            root->nodes += producer->nodes;
            root->loads += producer->loads;
            root->cost += producer->cost;
            root->full_loads += is_full ? producer->full_loads : 0;
        } else {
            root->loads++;
            root->full_loads += is_full && root->last_full_load != view->storage + 1;
            root->last_full_load = is_full ? view->storage + 1 : root->last_full_load;
        }
    }
}

/* As when a bias is added. The product's kernel can store this value instead of its own. */
static bool replaces_a_product(const struct inliner *inliner, uint32_t index)
{
    const struct node *node = &inliner->graph->nodes.items[index];
    const struct node_state *state = &inliner->states[index];
    if (state->full_loads != 1 || !state->last_full_load)
        return false;
    uint32_t storage = state->last_full_load - 1;
    const struct storage_use *use = &inliner->compilation->uses[storage];
    const struct graph_storage *own = &inliner->graph->storages.items[storage];
    if (!use->is_value || use->accesses != 2 || own->escapes)
        return false;
    const struct node *product = &inliner->graph->nodes.items[use->writer];
    const struct graph_storage *result =
        &inliner->graph->storages.items[result_view(inliner->graph, node)->storage];
    return node_is_product(product) && product->segment == node->segment &&
           size_equal(storage_bytes(own), storage_bytes(result)) &&
           !ot_library_takes(inliner->compilation, product);
}

/* Either way it is computed once, and each reader gets it somehow; these are the costs beyond that.
 * A second loop fetches again all that the value is made from. A stored value is written once and
 * read by each later loop, and if only one loop reads it, that cannot be the loop that makes it. */
static bool is_cheaper_again(const struct inliner *inliner, uint32_t index)
{
    const struct node *node = &inliner->graph->nodes.items[index];
    const struct node_state *state = &inliner->states[index];
    if (state->nodes > MAX_NODES || state->loads > MAX_LEAVES)
        return false;
    if (state->shows_masks && node->op == OP_REMAP)
        return false;
    if (state->is_staged && ot_expands(inliner->compilation, result_view(inliner->graph, node)))
        return true;
    if (replaces_a_product(inliner, index))
        return false;
    if (state->cost <= CHEAP_COST && state->full_loads <= 1 && !state->is_factor)
        return true;
    const struct memory_costs *costs =
        target_of(inliner->compilation, node)->is_cpu ? &cpu_costs : &gpu_costs;
    int64_t elements = result_elements(inliner->graph, node);
    double pass =
        elements * dtype_bytes(node->dtype) > costs->cache_bytes ? costs->uncached : costs->cached;
    double repeats = state->evaluations / (double)elements - 1;
    double again =
        repeats * (state->cost + state->loads) + (state->loops - 1) * state->full_loads * pass;
    double stored = repeats + (state->loops > 1 ? state->loops * pass
                                                : 2 * pass + costs->launch / (double)elements);
    bool saves_memory = !state->full_loads && pass == costs->uncached && repeats <= FEW_REPEATS;
    return repeats <= 0 || again < stored || saves_memory;
}

/* Inlining moves a node's reads down to its readers, and they must not pass a write. */
static bool respect_writes(struct inliner *inliner)
{
    const struct graph *graph = inliner->graph;
    uint32_t *next_write = ot_alloc_zeroed(graph->storages.count, sizeof *next_write);
    if (!next_write)
        return false;
    for (uint32_t index = graph->nodes.count; index-- > 0;) {
        const struct node *node = &graph->nodes.items[index];
        if (!node_computes(node))
            continue;
        uint32_t runs_at = inliner->states[index].last_evaluation;
        for (int position = 0; position < node->operand_count; position++) {
            const struct graph_view *view = operand_view(graph, node, position);
            if (view && next_write[view->storage] && next_write[view->storage] < runs_at)
                inliner->inlined[index] = false;
        }
        if (!inliner->inlined[index])
            runs_at = index;
        for (int position = 0; position < node->operand_count; position++) {
            struct node_state *producer = producer_of(inliner, operand_view(graph, node, position));
            if (producer && producer->last_evaluation < runs_at)
                producer->last_evaluation = runs_at;
        }
        for (int position = 0; position < node->result_count; position++)
            next_write[nth_result_view(graph, node, position)->storage] = index;
    }
    ot_free(next_write);
    return true;
}

bool ot_choose_inlining(struct compilation *compilation)
{
    const struct graph *graph = &compilation->graph;
    const struct node *nodes = graph->nodes.items;
    compilation->uses = ot_graph_storage_uses(graph);
    compilation->inlined = ot_alloc_zeroed(graph->nodes.count, sizeof(bool));
    compilation->is_cut = ot_alloc_zeroed(graph->nodes.count, sizeof(bool));
    struct inliner inliner = {compilation, graph,
                              ot_alloc_zeroed(graph->nodes.count, sizeof *inliner.states),
                              compilation->inlined};
    bool ok = compilation->uses && inliner.states && inliner.inlined && compilation->is_cut;
    for (uint32_t i = graph->nodes.count; ok && i-- > 0;) {
        if (!node_computes(&nodes[i]))
            continue;
        find_root(&inliner, i);
        for (int position = 0; position < nodes[i].operand_count; position++)
            note_read(&inliner, i, position);
    }
    for (uint32_t i = 0; ok && i < graph->nodes.count; i++) {
        if (!node_computes(&nodes[i]) || !may_inline(&inliner, inliner.states[i].root))
            continue;
        add_to_root(&inliner, i);
        if (inliner.states[i].root == i)
            inliner.inlined[i] = is_cheaper_again(&inliner, i);
    }
    ok = ok && respect_writes(&inliner);
    ot_free(inliner.states);
    return ok;
}
