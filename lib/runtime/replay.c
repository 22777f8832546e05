#include "runtime/replay.h"

#include "plan/spans.h"
#include "runtime/flow.h"
#include "runtime/queue_wait.h"
#include "runtime/steps.h"

/* Launches of one graph run one after another, so each home queue gets its own. */
enum { GRAPHS_PER_SPAN = 8 };

struct instance {
    struct queue *_Atomic home; /* null while it is free; its lock guards the graph */
    struct backend_graph *graph;
};

struct replay {
    struct runtime *runtime;
    struct span_list spans;
    struct instance *instances; /* GRAPHS_PER_SPAN for each span */
    atomic_bool has_run;
};

static void free_replay(struct replay *replay)
{
    for (uint32_t i = 0; replay->instances && i < replay->spans.list.count * GRAPHS_PER_SPAN; i++)
        if (replay->instances[i].graph)
            replay->runtime->backend->graph_release(replay->instances[i].graph);
    ot_spans_release(&replay->spans);
    ot_free(replay->instances);
    ot_free(replay);
}

bool ot_replay_prepare(struct plan *plan, struct runtime *runtime)
{
    if (!runtime->backend->graph_new)
        return true;
    struct replay *replay = ot_alloc_zeroed(1, sizeof *replay);
    if (!replay)
        return false;
    replay->runtime = runtime;
    if (ot_find_spans(plan, &replay->spans) && replay->spans.list.count)
        replay->instances = ot_alloc_zeroed((size_t)replay->spans.list.count * GRAPHS_PER_SPAN,
                                            sizeof *replay->instances);
    if (replay->instances)
        plan->replay = replay;
    else
        free_replay(replay);
    return !ot_failed();
}

void ot_replay_release(struct plan *plan)
{
    if (plan->replay)
        free_replay(plan->replay);
    plan->replay = NULL;
}

/* A graph has one priority, and cannot time a record in its midst. */
static bool suits_objects(const struct span *span, const struct bindings *bindings)
{
    int priority = queue_of(bindings, span->home)->priority;
    for (uint32_t i = 0; i < span->other_streams.count; i++)
        if (queue_of(bindings, span->other_streams.items[i])->priority != priority)
            return false;
    for (uint32_t i = 0; i < span->events.count; i++)
        if (bindings->events.items[span->events.items[i]]->is_timed)
            return false;
    return true;
}

/* Null if the span is to run step by step. */
static struct instance *find_instance(const struct replay *replay, uint32_t index,
                                      const struct bindings *bindings)
{
    const struct span *span = &replay->spans.list.items[index];
    if (!replay->has_run || !suits_objects(span, bindings))
        return NULL;
    struct instance *instances = replay->instances + (size_t)index * GRAPHS_PER_SPAN;
    struct queue *home = queue_of(bindings, span->home);
    for (int i = 0; i < GRAPHS_PER_SPAN; i++) {
        struct queue *owner = instances[i].home;
        if (owner ? owner == home
                  : atomic_compare_exchange_strong(&instances[i].home, &owner, home))
            return &instances[i];
    }
    return NULL;
}

static bool bind_nodes(const struct plan *plan, const struct span *span,
                       const struct bindings *bindings, struct backend_graph *graph, bool is_new)
{
    const struct backend *backend = plan->replay->runtime->backend;
    bool ok = true;
    for (uint32_t i = 0; ok && i < span->nodes.count; i++) {
        const struct span_node *node = &span->nodes.items[i];
        const uint32_t *after = node->edge_count ? &span->edges.items[node->first_edge] : NULL;
        struct launch launch;
        ok = ot_bind_launch(plan, &plan->steps.items[node->step], bindings, &launch) &&
             (is_new ? backend->graph_add(graph, &launch, after, node->edge_count)
                     : backend->graph_update(graph, i, &launch));
    }
    return ok;
}

static bool bind_instance(const struct plan *plan, const struct span *span,
                          const struct bindings *bindings, struct instance *instance)
{
    if (instance->graph)
        return bind_nodes(plan, span, bindings, instance->graph, false);
    struct runtime *runtime = plan->replay->runtime;
    struct backend_graph *graph = runtime->backend->graph_new(runtime->device);
    if (graph && bind_nodes(plan, span, bindings, graph, true))
        instance->graph = graph;
    else if (graph)
        runtime->backend->graph_release(graph);
    return instance->graph;
}

static bool run_span(const struct plan *plan, const struct span *span, struct bindings *bindings,
                     struct instance *instance)
{
    struct queue *home = queue_of(bindings, span->home);
    bool ok = true;
    for (uint32_t i = 0; ok && i < span->entry_steps.count; i++)
        ok = ot_run_steps(plan, span->entry_steps.items[i], span->entry_steps.items[i] + 1,
                          bindings);
    /* Binding may make a queue wait for its new fault buffer, so it comes before the joins. */
    ok = ok && bind_instance(plan, span, bindings, instance);
    for (uint32_t i = 0; ok && i < span->other_streams.count; i++)
        ok = ot_queue_order_after(home, queue_of(bindings, span->other_streams.items[i]), 0);
    ok = ok && home->runtime->backend->graph_launch(home->backend_queue, instance->graph);
    uint32_t queued = ok ? span->end_step : span->first_step;
    for (uint32_t i = 0; ok && i < span->other_streams.count; i++)
        ok = ot_queue_order_after(queue_of(bindings, span->other_streams.items[i]), home, 0);
    for (uint32_t i = 0; ok && i < span->events.count; i++)
        ok = ot_run_record(bindings->events.items[span->events.items[i]], home);
    if (!ok)
        ot_taint_unfinished(plan, bindings, queued);
    return ok;
}

bool ot_replay_steps(const struct plan *plan, struct bindings *bindings)
{
    struct replay *replay = plan->replay;
    uint32_t done = 0;
    for (uint32_t i = 0; i < replay->spans.list.count; i++) {
        const struct span *span = &replay->spans.list.items[i];
        struct instance *instance = find_instance(replay, i, bindings);
        if (!instance)
            continue;
        if (!ot_run_steps(plan, done, span->first_step, bindings) ||
            !run_span(plan, span, bindings, instance))
            return false;
        done = span->end_step;
    }
    /* Many plans run only once, and a graph costs more to make than to launch. */
    if (!replay->has_run)
        replay->has_run = true;
    return ot_run_steps(plan, done, plan->steps.count, bindings);
}
