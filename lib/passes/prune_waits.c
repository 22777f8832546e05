/* Removes the waits that others imply, and then the records that nothing can wait for. */
#include "passes/passes.h"

#include "passes/stream_clocks.h"

/* Bounds the comparisons for a stream that waits for very many others in a row. */
enum { MOST_OPEN_WAITS = 16 };

/* A stream's latest waits, which nothing depends on yet: a stronger wait can still replace them. */
struct open_waits {
    int count;
    struct node *nodes[MOST_OPEN_WAITS];
    struct vclock clocks[MOST_OPEN_WAITS];
};

static bool take_wait(struct stream_clocks *clocks, struct open_waits *all_open, struct node *wait)
{
    const struct vclock *awaited = ot_clocks_awaited(clocks, wait);
    if (!awaited)
        return false;
    wait->dead = ot_vclock_includes(&clocks->streams[wait->stream], awaited);
    if (wait->dead)
        return true;
    if (wait->op == OP_WAIT_STREAM)
        all_open[wait->other].count = 0;
    struct open_waits *open = &all_open[wait->stream];
    for (int i = 0; i < open->count; i++)
        if (ot_vclock_includes(awaited, &open->clocks[i]))
            open->nodes[i]->dead = true;
    if (open->count < MOST_OPEN_WAITS) {
        open->nodes[open->count] = wait;
        if (!ot_vclock_copy(&open->clocks[open->count++], awaited))
            return false;
    }
    return ot_clocks_follow(clocks, wait);
}

static bool prune_implied_waits(struct graph *graph)
{
    struct stream_clocks clocks = {0};
    struct open_waits *open = ot_alloc_zeroed(graph->stream_count, sizeof *open);
    bool ok = open && ot_clocks_init(&clocks, graph);
    for (uint32_t i = 0; ok && i < graph->nodes.count; i++) {
        struct node *node = &graph->nodes.items[i];
        if (node->dead)
            continue;
        if (node->op == OP_WAIT_EVENT || node->op == OP_WAIT_STREAM) {
            ok = take_wait(&clocks, open, node);
            continue;
        }
        open[node->stream].count = 0;
        if (node_computes(node))
            ot_clocks_tick(&clocks, node->stream);
        else
            ok = ot_clocks_follow(&clocks, node);
    }
    for (uint32_t stream = 0; open && stream < graph->stream_count; stream++)
        for (int i = 0; i < MOST_OPEN_WAITS; i++)
            ot_vclock_release(&open[stream].clocks[i]);
    ot_free(open);
    ot_clocks_release(&clocks);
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
