/* Gathers the stored nodes into groups, in one walk. A node joins an earlier group of its segment
 * whose data it shares, unless it depends on a later group; so groups can run in their order. */
#include "passes/lower.h"

#include "core/diagnostic.h"
#include "passes/algorithms.h"

enum { MAX_CANDIDATE_GROUPS = 4 };

/* With more copies into one storage, they are a list, which may have another length next time.
 * Copies that interleave gain more from sharing a loop. */
enum { MAX_FUSED_PIECES = 4, MAX_INTERLEAVED_PIECES = 16 };

/* Groups count from 1 here, so that 0 is none. */
struct storage_state {
    uint32_t last_write, last_read;
    uint32_t copies;    /* into it */
    uint32_t last_walk; /* that has been through the inlined node that makes it */
};

struct fuser {
    struct lowering lowering;
    struct compilation *compilation;
    struct storage_state *storages;
    ARRAY(const struct graph_view *) reads; /* of the node being placed */
    uint32_t walk;
};

static uint32_t later_of(uint32_t a, uint32_t b)
{
    return a > b ? a : b;
}

/* Lists the views in memory that a node reads, through the nodes inlined into it. */
static bool list_reads(struct fuser *fuser, const struct node *node)
{
    for (int position = 0; position < node->operand_count; position++) {
        const struct graph_view *view = operand_view(&fuser->compilation->graph, node, position);
        if (!view)
            continue;
        const struct node *producer = ot_inlined_producer(&fuser->lowering, view);
        if (!producer && !ARRAY_PUSH(fuser->reads, view))
            return false;
        if (!producer || fuser->storages[view->storage].last_walk == fuser->walk)
            continue;
        fuser->storages[view->storage].last_walk = fuser->walk;
        if (!list_reads(fuser, producer))
            return false;
    }
    return true;
}

static bool placed(struct fuser *fuser, const struct node *node, uint32_t number)
{
    const struct graph *graph = &fuser->compilation->graph;
    for (uint32_t i = 0; i < fuser->reads.count; i++) {
        struct storage_state *storage = &fuser->storages[fuser->reads.items[i]->storage];
        storage->last_read = later_of(storage->last_read, number);
    }
    for (int position = 0; position < node->result_count; position++)
        fuser->storages[nth_result_view(graph, node, position)->storage].last_write = number;
    return true;
}

static bool try_group(struct fuser *fuser, const struct node *node, uint32_t number)
{
    struct compilation *compilation = fuser->compilation;
    struct group *group = &compilation->groups.items[number - 1];
    return group->is_fused && !group->is_piece &&
           group_node(compilation, group)->segment == node->segment &&
           ot_lower_into(&fuser->lowering, group, node) && placed(fuser, node, number);
}

/* Whether no later group reads what this one stores, or writes anything that it touches. */
static bool can_run_last(const struct fuser *fuser, uint32_t number)
{
    const struct compilation *compilation = fuser->compilation;
    struct group_access access;
    for (uint32_t i = 0;
         ot_group_access(&compilation->graph, &compilation->groups.items[number - 1], i, &access);
         i++) {
        const struct storage_state *storage = &fuser->storages[access.storage];
        if (storage->last_write > number || (access.writes && storage->last_read > number))
            return false;
    }
    return true;
}

/* It leaves an empty group behind. */
static bool move_to_end(struct fuser *fuser, uint32_t number)
{
    struct compilation *compilation = fuser->compilation;
    struct group moved = compilation->groups.items[number - 1];
    if (!ARRAY_PUSH(compilation->groups, moved))
        return false;
    compilation->groups.items[number - 1] = (struct group){
        .node = moved.node, .is_fused = true, .indexing_call = NO_INDEX, .next = NO_INDEX};
    struct group_access access;
    for (uint32_t i = 0; ot_group_access(&compilation->graph, &moved, i, &access); i++) {
        struct storage_state *storage = &fuser->storages[access.storage];
        *(access.writes ? &storage->last_write : &storage->last_read) = compilation->groups.count;
    }
    return true;
}

/* A product takes a node that reads it even through a permuted view, and waits for whatever else
 * that node needs. */
static bool join_product(struct fuser *fuser, const struct node *node, uint32_t earliest)
{
    struct compilation *compilation = fuser->compilation;
    struct size elements = ot_node_elements(&compilation->graph, node);
    bool joined = false;
    for (uint32_t i = 0; !joined && i < fuser->reads.count && !ot_failed(); i++) {
        const struct graph_view *view = fuser->reads.items[i];
        uint32_t number = fuser->storages[view->storage].last_write;
        if (!number || !compilation->groups.items[number - 1].has_product ||
            !size_equal(sized_elements(&view->geometry), elements) ||
            (number < earliest && !can_run_last(fuser, number)))
            continue;
        fuser->lowering.order = &view->geometry;
        joined =
            try_group(fuser, node, number) && (number == earliest || move_to_end(fuser, number));
        fuser->lowering.order = NULL;
    }
    return joined;
}

static bool join_group(struct fuser *fuser, const struct node *node)
{
    const struct graph *graph = &fuser->compilation->graph;
    const struct storage_state *result = &fuser->storages[result_view(graph, node)->storage];
    uint32_t earliest = later_of(result->last_write, result->last_read);
    for (uint32_t i = 0; i < fuser->reads.count; i++)
        earliest = later_of(earliest, fuser->storages[fuser->reads.items[i]->storage].last_write);
    if (earliest && (try_group(fuser, node, earliest) || join_product(fuser, node, earliest)))
        return true;
    /* The branches of one long expression need share no data, but belong in one loop. */
    uint32_t latest = fuser->compilation->groups.count;
    if (fuser->compilation->is_cut[node - graph->nodes.items] && latest > earliest &&
        !ot_failed() && try_group(fuser, node, latest))
        return true;
    /* Two readers of one large tensor save a pass over it by sharing a loop. */
    struct size elements = ot_node_elements(graph, node);
    uint32_t tried = 0, tries = 1;
    for (uint32_t i = 0; i < fuser->reads.count && tries < MAX_CANDIDATE_GROUPS && !ot_failed();
         i++) {
        const struct graph_view *view = fuser->reads.items[i];
        uint32_t number = fuser->storages[view->storage].last_read;
        if (number <= earliest || number == tried ||
            !size_equal(sized_elements(&view->geometry), elements))
            continue;
        if (try_group(fuser, node, number))
            return true;
        tried = number;
        tries++;
    }
    return false;
}

static bool start_group(struct fuser *fuser, uint32_t index, bool is_fused)
{
    struct compilation *compilation = fuser->compilation;
    const struct node *node = &compilation->graph.nodes.items[index];
    struct group group = {
        .node = index, .is_fused = is_fused, .indexing_call = NO_INDEX, .next = NO_INDEX};
    if (is_fused) {
        ot_body_init(&group.body, ot_node_elements(&compilation->graph, node));
        group.cuts = ot_cuts_of_space(group.body.elements);
    } else {
        ot_summarise_op(&group.ops, node->op);
    }
    bool ok = is_fused
                  ? ot_lower_into(&fuser->lowering, &group, node)
                  : !ot_algorithm_of(node) || ot_lower_arguments(&fuser->lowering, &group, node);
    if (ok && ARRAY_PUSH(compilation->groups, group))
        return placed(fuser, node, compilation->groups.count);
    ot_group_release(&compilation->graph, &group);
    return false;
}

static bool is_piece(const struct fuser *fuser, const struct node *node)
{
    const struct graph *graph = &fuser->compilation->graph;
    const struct graph_view *to = result_view(graph, node);
    uint32_t copies = fuser->storages[to->storage].copies;
    if (node->op != OP_COPY || copies <= MAX_FUSED_PIECES)
        return false;
    const struct graph_view *from = operand_view(graph, node, 0);
    struct layout layout = ot_layout_of(&to->geometry);
    return from && from->storage != to->storage && !ot_inlined_producer(&fuser->lowering, from) &&
           (copies > MAX_INTERLEAVED_PIECES || !layout.rank || size_is(layout.strides[0], 1));
}

static bool place(struct fuser *fuser, uint32_t index)
{
    struct compilation *compilation = fuser->compilation;
    const struct node *node = &compilation->graph.nodes.items[index];
    fuser->reads.count = 0;
    fuser->walk++;
    if (!list_reads(fuser, node))
        return false;
    bool fuses = node_is_elementwise(node) || node_reduces(node);
    if (fuses && is_piece(fuser, node) && start_group(fuser, index, true))
        return compilation->groups.items[compilation->groups.count - 1].is_piece = true;
    bool has_body = fuses || (node_is_product(node) && !ot_library_takes(compilation, node));
    if ((fuses && join_group(fuser, node)) || (!ot_failed() && start_group(fuser, index, has_body)))
        return true;
    /* Some inlined operand does not suit this node's loops, or reads what it writes. Storing the
     * operand here is as right as inlining it here was. */
    for (int position = 0; position < node->operand_count && !ot_failed(); position++) {
        const struct node *producer = ot_inlined_producer(
            &fuser->lowering, operand_view(&compilation->graph, node, position));
        if (!producer)
            continue;
        uint32_t producer_index = (uint32_t)(producer - compilation->graph.nodes.items);
        compilation->inlined[producer_index] = false;
        return place(fuser, producer_index) && place(fuser, index);
    }
    return ot_fail(FAIL_INTERNAL, "no kernel can be made for '%s'", ot_ops[node->op].name);
}

bool ot_fuse(struct compilation *compilation)
{
    const struct graph *graph = &compilation->graph;
    struct fuser fuser = {.lowering.compilation = compilation,
                          .compilation = compilation,
                          .storages =
                              ot_alloc_zeroed(graph->storages.count, sizeof *fuser.storages)};
    bool ok = fuser.storages;
    for (uint32_t i = 0; ok && i < graph->nodes.count; i++)
        if (graph->nodes.items[i].op == OP_COPY)
            fuser.storages[result_view(graph, &graph->nodes.items[i])->storage].copies++;
    for (uint32_t i = 0; ok && i < graph->nodes.count; i++)
        ok = graph->nodes.items[i].dead || compilation->inlined[i] || place(&fuser, i);
    ARRAY_RELEASE(fuser.lowering.shared);
    ARRAY_RELEASE(fuser.reads);
    ot_free(fuser.storages);
    return ok;
}
