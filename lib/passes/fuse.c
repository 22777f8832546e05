/* Gathers the stored nodes into groups, in one walk. A node joins an earlier group of its segment
 * whose data it shares, unless it depends on a later group; so groups can run in their order. */
#include "passes/lower.h"

#include "core/diagnostic.h"

enum { MOST_CANDIDATES = 4 };

/* Groups count from 1 here, so that 0 is none. */
struct storage_state {
    uint32_t last_write, last_read;
};

struct fuser {
    struct lowering lowering;
    struct compilation *compilation;
    struct storage_state *storages;
};

struct search {
    int64_t elements;
    uint32_t earliest;
    uint32_t candidates[MOST_CANDIDATES];
    int candidate_count;
};

static uint32_t later_of(uint32_t a, uint32_t b)
{
    return a > b ? a : b;
}

static void survey_reads(const struct fuser *fuser, const struct node *node, struct search *search)
{
    for (int position = 0; position < node->operand_count; position++) {
        const struct graph_view *view = operand_view(&fuser->compilation->graph, node, position);
        if (!view || (position && node->operands[position] == node->operands[position - 1]))
            continue;
        const struct node *producer = ot_inlined_producer(&fuser->lowering, view);
        if (producer) {
            survey_reads(fuser, producer, search);
            continue;
        }
        const struct storage_state *storage = &fuser->storages[view->storage];
        search->earliest = later_of(search->earliest, storage->last_write);
        /* Two readers of one large tensor save a pass over it by sharing a loop. */
        if (storage->last_read && search->candidate_count < MOST_CANDIDATES &&
            geometry_elements(&view->geometry) == search->elements)
            search->candidates[search->candidate_count++] = storage->last_read;
    }
}

static void note_accesses(struct fuser *fuser, const struct node *node, uint32_t number)
{
    for (int position = 0; position < node->operand_count; position++) {
        const struct graph_view *view = operand_view(&fuser->compilation->graph, node, position);
        if (!view || (position && node->operands[position] == node->operands[position - 1]))
            continue;
        const struct node *producer = ot_inlined_producer(&fuser->lowering, view);
        if (producer)
            note_accesses(fuser, producer, number);
        else
            fuser->storages[view->storage].last_read =
                later_of(fuser->storages[view->storage].last_read, number);
    }
}

static bool placed(struct fuser *fuser, const struct node *node, uint32_t number)
{
    const struct graph *graph = &fuser->compilation->graph;
    note_accesses(fuser, node, number);
    for (int position = 0; position < node->result_count; position++)
        fuser->storages[nth_result_view(graph, node, position)->storage].last_write = number;
    return true;
}

static bool join_group(struct fuser *fuser, const struct node *node)
{
    struct compilation *compilation = fuser->compilation;
    const struct storage_state *result =
        &fuser->storages[result_view(&compilation->graph, node)->storage];
    struct search search = {.elements = ot_node_elements(&compilation->graph, node),
                            .earliest = later_of(result->last_write, result->last_read),
                            .candidate_count = 1};
    survey_reads(fuser, node, &search);
    search.candidates[0] = search.earliest;
    for (int i = 0; i < search.candidate_count && !ot_failed(); i++) {
        uint32_t number = search.candidates[i];
        if (!number || (i && number <= search.earliest))
            continue;
        struct group *group = &compilation->groups.items[number - 1];
        if (group->is_fused && group_node(compilation, group)->segment == node->segment &&
            ot_lower_into(&fuser->lowering, group, node))
            return placed(fuser, node, number);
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
    if ((!is_fused || ot_lower_into(&fuser->lowering, &group, node)) &&
        ARRAY_PUSH(compilation->groups, group))
        return placed(fuser, node, compilation->groups.count);
    ot_body_release(&group.body);
    return false;
}

static bool place(struct fuser *fuser, uint32_t index)
{
    struct compilation *compilation = fuser->compilation;
    const struct node *node = &compilation->graph.nodes.items[index];
    if (!node_is_elementwise(node) && !node_reduces(node))
        return start_group(fuser, index, false);
    if (join_group(fuser, node) || (!ot_failed() && start_group(fuser, index, true)))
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
    struct storage_use *uses = ot_graph_storage_uses(graph);
    struct fuser fuser = {{compilation, uses},
                          compilation,
                          ot_alloc_zeroed(graph->storages.count, sizeof *fuser.storages)};
    bool ok = uses && fuser.storages;
    for (uint32_t i = 0; ok && i < graph->nodes.count; i++)
        ok = graph->nodes.items[i].dead || compilation->inlined[i] || place(&fuser, i);
    ot_free(uses);
    ot_free(fuser.storages);
    return ok;
}
