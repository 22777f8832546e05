/* Sums up what each write of the graph depends on; see plan/flow.h. */
#include "passes/passes.h"

#include "kernel/definition.h"
#include "plan/instance.h"

struct storage_state {
    const struct graph_view *view; /* the last that was read or written, or null */
    uint32_t value;                /* what that view holds */
    uint32_t temporary;            /* its number plus 1, once a step reads it */
};

struct stream_state {
    uint32_t segment; /* of its last tick, plus 1 */
    uint32_t ticks;
};

struct builder {
    struct graph *graph;
    struct plan *plan;
    struct flow *flow;
    struct storage_use *uses;
    struct storage_state *storages;
    struct stream_state *streams;
    uint32_t sent; /* what is on its way to another device */
    bool ok;
};

static uint32_t add_step(struct builder *builder, struct flow_step step)
{
    builder->ok = builder->ok && ARRAY_PUSH(builder->flow->steps, step);
    return builder->ok ? builder->flow->steps.count - 1 : NO_INDEX;
}

static uint32_t add_access(struct builder *builder, enum flow_kind kind,
                           const struct graph_view *view, uint32_t value)
{
    const struct graph_storage *storage = &builder->graph->storages.items[view->storage];
    struct flow_view added = {view->storage, storage_is_temporary(storage),
                              .element_bytes = dtype_bytes(storage->dtype)};
    struct sized_geometry geometry = geometry_from_origin(builder->graph, view);
    struct flow *flow = builder->flow;
    builder->ok = builder->ok && ARRAY_PUSH(flow->views, added) &&
                  ot_plan_set_region(builder->plan, PART_FLOW_VIEWS,
                                     &flow->views.items[flow->views.count - 1].region,
                                     added.element_bytes, &geometry);
    return add_step(builder, (struct flow_step){kind, builder->flow->views.count - 1, {value}});
}

static bool is_joined_into(const struct flow *flow, uint32_t part, uint32_t whole)
{
    if (part == NO_INDEX || whole == NO_INDEX || part == whole)
        return part == NO_INDEX || part == whole;
    const struct flow_step *step = &flow->steps.items[whole];
    return step->kind == FLOW_JOIN && (step->inputs[0] == part || step->inputs[1] == part);
}

static uint32_t join(struct builder *builder, uint32_t a, uint32_t b)
{
    if (is_joined_into(builder->flow, a, b))
        return b;
    if (is_joined_into(builder->flow, b, a))
        return a;
    return add_step(builder, (struct flow_step){.kind = FLOW_JOIN, .inputs = {a, b}});
}

static uint32_t read_view(struct builder *builder, const struct graph_view *view)
{
    const struct graph_storage *storage = &builder->graph->storages.items[view->storage];
    struct storage_state *state = &builder->storages[view->storage];
    if (!state->view && !storage->external)
        return NO_INDEX;
    if (state->view && (builder->uses[view->storage].is_value || ot_views_equal(state->view, view)))
        return state->value;
    if (storage_is_temporary(storage) && !state->temporary)
        state->temporary = ++builder->flow->temporary_count;
    state->view = view;
    return state->value = add_access(builder, FLOW_READ, view, NO_INDEX);
}

static void write_view(struct builder *builder, const struct graph_view *view, uint32_t value)
{
    builder->storages[view->storage].view = view;
    builder->storages[view->storage].value = value;
    if (!builder->uses[view->storage].is_value ||
        !storage_is_temporary(&builder->graph->storages.items[view->storage]))
        add_access(builder, FLOW_WRITE, view, value);
}

/* The node learns which scalar is its own. */
static uint32_t watch(struct builder *builder, struct node *node, enum watched_kind kind,
                      uint32_t operands)
{
    struct flow *flow = builder->flow;
    struct watched_op op = {kind, node->call, node->stream, builder->streams[node->stream].ticks};
    node->other = builder->graph->scalars.count;
    builder->ok = builder->ok && ARRAY_PUSH(flow->watched, op) &&
                  ARRAY_PUSH(builder->graph->scalars, OPTRACE_I32);
    return add_step(builder, (struct flow_step){FLOW_WATCH, flow->watched.count - 1, {operands}});
}

static uint32_t result_of(struct builder *builder, struct node *node, uint32_t operands)
{
    if (node_checks_indices(node))
        return join(builder, operands, watch(builder, node, WATCHED_INDEXING, operands));
    if (node->op == OP_SEND_ACROSS)
        builder->sent = operands;
    if (node->op == OP_RECEIVE_ACROSS)
        return builder->sent;
    if (!node->is_opaque || !node->callee)
        return operands;
    const struct user_kernel *kernel = kernel_of_callee(node->callee);
    if (kernel->host_use == HOST_USE_ONLY)
        return watch(builder, node, WATCHED_HOST_FUNCTION, operands);
    if (!kernel->has_source && !node->result_count && operands != NO_INDEX)
        watch(builder, node, WATCHED_SINK, operands);
    return operands;
}

static void take_node(struct builder *builder, struct node *node)
{
    if (!node->result_count && !node->is_opaque)
        return;
    /* The outline was taken while no node was dead, so dead ones count. */
    struct stream_state *stream = &builder->streams[node->stream];
    stream->ticks += stream->segment != node->segment + 1;
    stream->segment = node->segment + 1;
    if (node->dead)
        return;
    uint32_t operands = NO_INDEX;
    for (int i = 0; i < node->operand_count; i++) {
        const struct graph_view *view = operand_view(builder->graph, node, i);
        if (view)
            operands = join(builder, operands, read_view(builder, view));
    }
    uint32_t result = result_of(builder, node, operands);
    for (int i = 0; i < node->result_count; i++)
        write_view(builder, nth_result_view(builder->graph, node, i), result);
}

bool ot_summarise_flow(struct compilation *compilation)
{
    struct graph *graph = &compilation->graph;
    struct flow *flow = &compilation->plan->flow;
    struct builder builder = {
        .graph = graph,
        .plan = compilation->plan,
        .flow = flow,
        .uses = ot_graph_storage_uses(graph),
        .storages = ot_alloc_zeroed(graph->storages.count, sizeof *builder.storages),
        .streams = ot_alloc_zeroed(graph->stream_count, sizeof *builder.streams),
        .sent = NO_INDEX};
    builder.ok = builder.uses && builder.storages && builder.streams;
    flow->first_slot_scalar = graph->scalars.count;
    for (uint32_t i = 0; builder.ok && i < graph->nodes.count; i++)
        take_node(&builder, &graph->nodes.items[i]);
    for (uint32_t i = 0; builder.ok && i < flow->views.count; i++) {
        struct flow_view *view = &flow->views.items[i];
        if (view->is_temporary)
            view->storage = builder.storages[view->storage].temporary - 1;
    }
    ot_free(builder.uses);
    ot_free(builder.storages);
    ot_free(builder.streams);
    return builder.ok;
}
