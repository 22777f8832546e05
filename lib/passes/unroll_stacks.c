/* Keeps the parts of a short stack apart, if it is later reduced along the stacked axis.
 *
 * A stack is a few copies into one tensor, which cannot be inlined. Here each pointwise node that
 * reads it becomes a node for each part, and the reduction becomes a chain, so all of it can run in
 * one loop. Each such tensor is also put together again, which is dead code unless something else
 * needs the whole. */
#include "passes/unroll.h"

#include "schedule/layout.h"

enum { MAX_PARTS = 27, MAX_UNROLLED_NODES = 640 };

/* A tensor in parts has the shape [outer, count, inner], however its views divide those axes. */
struct storage_state {
    struct size inner;
    uint32_t count, segment;
    uint32_t stack; /* the storage that it is in parts because of, plus 1; 0 if it is whole */
    uint32_t parts; /* the first of their storages, which follow one another */

    /* Of a stack. */
    uint32_t first_copy, readers;
    bool is_spoiled, is_read, is_reduced;
};

struct unroller {
    struct rewriter rewriter;
    const struct storage_use *uses;
    struct storage_state *storages;
};

static bool is_part(const struct graph_view *view, struct size inner, uint32_t position,
                    uint32_t count)
{
    struct size outer;
    if (size_is(inner, 0) || !ot_size_divide(sized_elements(&view->geometry), inner, &outer))
        return false;
    struct layout own = ot_layout_of(&view->geometry);
    struct layout wanted = ot_layout_of(
        &(struct sized_geometry){.rank = 2,
                                 .offset = size_mul(size_of(position), inner),
                                 .shape = {outer, inner},
                                 .strides = {size_mul(size_of(count), inner), size_of(1)}});
    return ot_layouts_equal(&own, &wanted);
}

static void note_write(struct unroller *unroller, uint32_t index, const struct graph_view *view)
{
    const struct graph *graph = unroller->rewriter.graph;
    const struct node *node = &graph->nodes.items[index];
    const struct graph_storage *storage = &graph->storages.items[view->storage];
    struct storage_state *state = &unroller->storages[view->storage];
    struct size elements = sized_elements(&view->geometry), count = {0};
    state->is_spoiled |= node->op != OP_COPY || storage->external || state->is_read ||
                         size_hint(elements) < FEWEST_UNROLLED ||
                         !ot_size_divide(storage->elements, elements, &count) ||
                         !size_is_constant(count) || size_hint(count) > MAX_PARTS;
    if (state->is_spoiled)
        return;
    uint32_t position = state->count++, parts = (uint32_t)size_hint(count);
    if (position == 0) {
        state->first_copy = index;
        state->segment = node->segment;
        return;
    }
    state->inner = position == 1 ? view->geometry.offset : state->inner;
    const struct graph_view *first = result_view(graph, &graph->nodes.items[state->first_copy]);
    state->is_spoiled = node->segment != state->segment ||
                        !size_equal(sized_elements(&first->geometry), elements) ||
                        !is_part(first, state->inner, 0, parts) ||
                        !is_part(view, state->inner, position, parts);
    state->stack = state->count == parts ? view->storage + 1 : 0;
}

static bool find_stacks(struct unroller *unroller)
{
    const struct graph *graph = unroller->rewriter.graph;
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        const struct node *node = &graph->nodes.items[i];
        for (struct node_access access = {0};
             node_computes(node) && node_next_access(graph, node, &access);) {
            if (access.writes)
                note_write(unroller, i, access.view);
            else
                unroller->storages[access.view->storage].is_read = true;
        }
    }
    bool has_any = false;
    for (uint32_t i = 0; i < graph->storages.count; i++) {
        unroller->storages[i].stack *= !unroller->storages[i].is_spoiled;
        has_any |= unroller->storages[i].stack;
    }
    return has_any;
}

/* If the operand is all of a tensor in parts, gives the axis that runs over them. Else -1. */
static int axis_of_parts(const struct unroller *unroller, const struct node *node, int position)
{
    const struct graph *graph = unroller->rewriter.graph;
    const struct graph_view *view = operand_view(graph, node, position);
    const struct storage_state *state = view ? &unroller->storages[view->storage] : NULL;
    if (!state || !state->stack || state->segment != node->segment)
        return -1;
    const struct sized_geometry *space =
        node_reduces(node) ? &view->geometry : &result_view(graph, node)->geometry;
    struct sized_geometry whole = ot_sized_expand(&view->geometry, space);
    if (!ot_sized_is_row_major(&whole) ||
        !size_equal(sized_elements(&whole), graph->storages.items[view->storage].elements))
        return -1;
    int axis = whole.rank - 1;
    while (axis >= 0 && !(size_is(whole.shape[axis], state->count) &&
                          size_equal(whole.strides[axis], state->inner)))
        axis--;
    return axis;
}

/* The operand for whose sake the node can be unrolled, or -1. */
static int operand_in_parts(const struct unroller *unroller, const struct node *node)
{
    if (ot_can_unroll(node))
        return axis_of_parts(unroller, node, 0) == node->axis ? 0 : -1;
    const struct graph *graph = unroller->rewriter.graph;
    if (!node_computes(node) || ot_ops[node->op].op_class != CLASS_POINTWISE ||
        (node->op != OP_COPY && !unroller->uses[result_view(graph, node)->storage].is_value))
        return -1;
    int position = node->operand_count - 1;
    while (position >= 0 && axis_of_parts(unroller, node, position) < 0)
        position--;
    return position;
}

static struct storage_state *state_of(const struct unroller *unroller, uint32_t view)
{
    return &unroller->storages[unroller->rewriter.graph->views.items[view].storage];
}

/* Finds what is made from each stack, and whether that is worth unrolling. */
static bool follow_stacks(struct unroller *unroller)
{
    const struct graph *graph = unroller->rewriter.graph;
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        const struct node *node = &graph->nodes.items[i];
        int position = operand_in_parts(unroller, node);
        if (position < 0)
            continue;
        const struct storage_state *from = state_of(unroller, node->operands[position]);
        struct storage_state *stack = &unroller->storages[from->stack - 1];
        stack->readers++;
        stack->is_reduced |= node_reduces(node);
        if (!node_reduces(node) && unroller->uses[result_view(graph, node)->storage].is_value)
            *state_of(unroller, node->results[0]) = (struct storage_state){
                from->inner, from->count, from->segment, .stack = from->stack};
    }
    bool has_any = false;
    for (uint32_t i = 0; i < graph->storages.count; i++) {
        struct storage_state *state = &unroller->storages[i];
        const struct storage_state *stack =
            state->stack ? &unroller->storages[state->stack - 1] : state;
        state->stack *= stack->is_reduced && stack->readers * stack->count <= MAX_UNROLLED_NODES;
        has_any |= state->stack;
    }
    return has_any;
}

static bool add_part_storages(struct unroller *unroller, const struct node *node)
{
    struct graph *graph = unroller->rewriter.graph;
    struct storage_state *state = state_of(unroller, node->results[0]);
    struct graph_storage whole = graph->storages.items[result_view(graph, node)->storage];
    struct size elements = size_floor_div(whole.elements, size_of(state->count));
    state->parts = graph->storages.count;
    for (uint32_t k = 0; k < state->count; k++)
        if (ot_rewrite_temporary(&unroller->rewriter, node, whole.dtype, 1, &elements) == NO_INDEX)
            return false;
    return true;
}

static uint32_t add_part(struct unroller *unroller, uint32_t of_view, uint32_t k,
                         const struct sized_geometry *shape)
{
    struct sized_geometry dense = ot_sized_row_major(shape->rank, shape->shape);
    return ot_graph_add_view(unroller->rewriter.graph, state_of(unroller, of_view)->parts + k,
                             &dense);
}

/* Adds the node with part k of its result in a storage of its own, and a copy of that to `place`.
 */
static bool add_by_way_of_part(struct unroller *unroller, struct node node,
                               const uint32_t *operands, uint32_t k, uint32_t place)
{
    struct graph *graph = unroller->rewriter.graph;
    if (place == NO_INDEX || (k == 0 && !add_part_storages(unroller, &node)))
        return false;
    uint32_t part = add_part(unroller, place, k, &graph->views.items[place].geometry);
    struct node copy = node;
    copy.op = OP_COPY;
    copy.dtype = (uint8_t)graph->storages.items[graph->views.items[place].storage].dtype;
    copy.operand_count = 1;
    return ot_rewrite_add(&unroller->rewriter, node, operands, &part) &&
           ot_rewrite_add(&unroller->rewriter, copy, &part, &place);
}

static uint32_t add_operand(struct unroller *unroller, const struct node *node, int position,
                            int axis, uint32_t k)
{
    struct graph *graph = unroller->rewriter.graph;
    const struct graph_view *view = operand_view(graph, node, position);
    if (!view || view->geometry.rank == 0)
        return node->operands[position];
    struct sized_geometry space =
        node_reduces(node) ? view->geometry : result_view(graph, node)->geometry;
    if (axis_of_parts(unroller, node, position) != axis)
        return ot_add_slice(graph, view->storage, ot_sized_expand(&view->geometry, &space), axis,
                            (int)k);
    space.shape[axis] = size_of(1);
    return add_part(unroller, node->operands[position], k, &space);
}

static bool unroll(struct unroller *unroller, const struct node *node, int axis, uint32_t count)
{
    struct graph_view result = *result_view(unroller->rewriter.graph, node);
    uint32_t operands[MAX_PARTS] = {0};
    if (node_reduces(node)) {
        for (uint32_t k = 0; k < count; k++)
            operands[k] = add_operand(unroller, node, 0, axis, k);
        return ot_add_chain(&unroller->rewriter, node, (int)count, operands);
    }
    bool ok = true;
    for (uint32_t k = 0; ok && k < count; k++) {
        for (int position = 0; position < node->operand_count; position++)
            operands[position] = add_operand(unroller, node, position, axis, k);
        uint32_t place =
            ot_add_slice(unroller->rewriter.graph, result.storage, result.geometry, axis, (int)k);
        ok = unroller->storages[result.storage].stack
                 ? add_by_way_of_part(unroller, *node, operands, k, place)
                 : ot_rewrite_add(&unroller->rewriter, *node, operands, &place);
    }
    return ok;
}

static bool take_node(struct unroller *unroller, const struct node *node)
{
    if (!node_computes(node) || node->result_count != 1)
        return ARRAY_PUSH(unroller->rewriter.nodes, *node);
    const struct graph_view *result = result_view(unroller->rewriter.graph, node);
    const struct storage_state *state = &unroller->storages[result->storage];
    if (state->stack == result->storage + 1) {
        uint32_t k = (uint32_t)(size_actual(result->geometry.offset) / size_actual(state->inner));
        return add_by_way_of_part(unroller, *node, node->operands, k, node->results[0]);
    }
    int position = operand_in_parts(unroller, node);
    if (position < 0)
        return ARRAY_PUSH(unroller->rewriter.nodes, *node);
    return unroll(unroller, node, axis_of_parts(unroller, node, position),
                  state_of(unroller, node->operands[position])->count);
}

bool ot_unroll_stacks(struct compilation *compilation)
{
    struct graph *graph = &compilation->graph;
    uint32_t first = 0;
    while (first < graph->nodes.count && !ot_can_unroll(&graph->nodes.items[first]))
        first++;
    if (first == graph->nodes.count || !graph->traced)
        return true;
    struct unroller unroller = {
        {.graph = graph},
        .storages = ot_alloc_zeroed(graph->storages.count, sizeof *unroller.storages)};
    struct storage_use *uses = NULL;
    bool ok = unroller.storages;
    bool has_stacks = ok && find_stacks(&unroller);
    ok = ok && (!has_stacks || (unroller.uses = uses = ot_graph_storage_uses(graph)));
    if (ok && has_stacks && follow_stacks(&unroller)) {
        for (uint32_t i = 0; ok && i < graph->nodes.count; i++)
            ok = take_node(&unroller, &graph->nodes.items[i]);
        if (ok)
            ARRAY_MOVE(graph->nodes, unroller.rewriter.nodes);
        ok = ok && ot_remove_dead_code(compilation);
    }
    ARRAY_RELEASE(unroller.rewriter.nodes);
    ot_free(unroller.storages);
    ot_free(uses);
    return ok;
}
