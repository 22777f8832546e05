/* The vector clocks of a graph's streams and events, for a pass that walks it in order.
 * Tick 1 of a stream stands for its work before the graph. What an event stood for before the graph
 * is not known, so each such event has a queue of its own. */
#ifndef OT_PASSES_STREAM_CLOCKS_H
#define OT_PASSES_STREAM_CLOCKS_H

#include "graph/graph.h"
#include "order/history.h"

struct stream_clocks {
    uint32_t stream_count, event_count, queue_count;
    struct vclock *streams, *events;
    struct vclock nothing;
};

/* The caller releases them, after a failure too. */
bool ot_clocks_init(struct stream_clocks *clocks, const struct graph *graph);
/* Gives the new tick. */
uint64_t ot_clocks_tick(struct stream_clocks *clocks, uint32_t stream);
/* What a wait node waits for. Null when memory has run out. */
const struct vclock *ot_clocks_awaited(struct stream_clocks *clocks, const struct node *wait);
/* Takes a record or a wait. */
bool ot_clocks_follow(struct stream_clocks *clocks, const struct node *node);
void ot_clocks_release(struct stream_clocks *clocks);

static inline struct viewpoint clocks_viewpoint(const struct stream_clocks *clocks, uint32_t stream)
{
    return (struct viewpoint){&clocks->streams[stream], &clocks->nothing};
}

#endif
