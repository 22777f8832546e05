/* Removes the waits that others imply, and then the records that nothing can wait for. */
#include "passes/passes.h"

#include "check/timekeeper.h"

/* A graph as actions. Each one's region is its node. */
struct translation {
    ARRAY(struct action) actions;
    bool *is_recorded; /* by event */
    uint32_t queue_count;
};

static bool add_action(struct translation *out, enum action_kind kind, uint32_t queue,
                       uint32_t subject, uint32_t node)
{
    bool waits = kind == ACTION_WAIT_EVENT || kind == ACTION_WAIT_STREAM;
    struct action action = {.kind = (uint8_t)kind,
                            .is_removable = waits,
                            .queue = (uint16_t)queue,
                            .statement = out->actions.count,
                            .subject = subject,
                            .region = node};
    return ARRAY_PUSH(out->actions, action);
}

/* What an event stood for before the graph is not known, so it gets a queue of its own. */
static bool add_earlier_record(struct translation *out, uint32_t event)
{
    uint32_t queue = out->queue_count++;
    out->is_recorded[event] = true;
    return add_action(out, ACTION_WRITE, queue, 0, NO_INDEX) &&
           add_action(out, ACTION_RECORD, queue, event, NO_INDEX);
}

static bool add_node(struct translation *out, const struct node *node, uint32_t index)
{
    switch (node->op) {
    case OP_RECORD_EVENT:
        out->is_recorded[node->other] = true;
        return add_action(out, ACTION_RECORD, node->stream, node->other, index);
    case OP_WAIT_EVENT:
        return (out->is_recorded[node->other] || add_earlier_record(out, node->other)) &&
               add_action(out, ACTION_WAIT_EVENT, node->stream, node->other, index);
    case OP_WAIT_STREAM:
        return add_action(out, ACTION_WAIT_STREAM, node->stream, node->other, index);
    default:
        return add_action(out, ACTION_WRITE, node->stream, 0, index);
    }
}

/* Each stream starts with an access, which stands for its work before the graph. */
static bool translate(const struct graph *graph, struct translation *out)
{
    out->queue_count = graph->stream_count;
    out->is_recorded = ot_alloc_zeroed(graph->event_escapes.count + 1, sizeof *out->is_recorded);
    bool ok = out->is_recorded;
    for (uint32_t stream = 0; ok && stream < graph->stream_count; stream++)
        ok = add_action(out, ACTION_WRITE, stream, 0, NO_INDEX);
    for (uint32_t i = 0; ok && i < graph->nodes.count; i++)
        ok = graph->nodes.items[i].dead || add_node(out, &graph->nodes.items[i], i);
    return ok;
}

/* A graph that is too large for the pruner keeps its waits. */
static bool prune_implied_waits(struct graph *graph)
{
    struct translation out = {0};
    struct action_indices needless = {0};
    bool ok = translate(graph, &out);
    const struct action_list actions = {out.actions.items, out.actions.count, out.queue_count,
                                        graph->event_escapes.count, out.actions.count};
    if (ok && out.queue_count <= UINT16_MAX &&
        (uint64_t)(out.queue_count + 1) * actions.count < MAX_SAVED_TICKS)
        ok = ot_find_needless_waits(&actions, &(struct repairs){0}, &needless);
    for (uint32_t i = 0; ok && actions.items && i < needless.list.count; i++)
        graph->nodes.items[actions.items[needless.list.items[i]].region].dead = true;
    ARRAY_RELEASE(needless.list);
    ARRAY_RELEASE(out.actions);
    ot_free(out.is_recorded);
    return ok;
}

static bool prune_unused_records(struct graph *graph)
{
    bool *awaited =
        ot_duplicate(graph->event_escapes.items, graph->event_escapes.count * sizeof(bool));
    if (!awaited)
        return false;
    for (uint32_t i = graph->nodes.count; i-- > 0;) {
        struct node *node = &graph->nodes.items[i];
        if (node->op == OP_WAIT_EVENT && !node->dead) {
            awaited[node->other] = true;
        } else if (node->op == OP_RECORD_EVENT) {
            node->dead = !awaited[node->other];
            awaited[node->other] = false;
        }
    }
    ot_free(awaited);
    return true;
}

bool ot_prune_waits(struct compilation *compilation)
{
    return !compilation->plan->orders_streams ||
           (prune_implied_waits(&compilation->graph) && prune_unused_records(&compilation->graph));
}
