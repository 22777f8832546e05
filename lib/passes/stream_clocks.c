#include "passes/stream_clocks.h"

bool ot_clocks_init(struct stream_clocks *clocks, const struct graph *graph)
{
    *clocks = (struct stream_clocks){.stream_count = graph->stream_count,
                                     .event_count = graph->event_escapes.count,
                                     .queue_count = graph->stream_count};
    clocks->streams =
        ot_alloc_zeroed(clocks->stream_count + clocks->event_count, sizeof(struct vclock));
    if (!clocks->streams)
        return false;
    clocks->events = clocks->streams + clocks->stream_count;
    for (uint32_t stream = 0; stream < clocks->stream_count; stream++)
        if (!ot_vclock_raise(&clocks->streams[stream], stream, 1))
            return false;
    return true;
}

uint64_t ot_clocks_tick(struct stream_clocks *clocks, uint32_t stream)
{
    return ++clocks->streams[stream].ticks.items[stream];
}

const struct vclock *ot_clocks_awaited(struct stream_clocks *clocks, const struct node *wait)
{
    if (wait->op == OP_WAIT_STREAM)
        return &clocks->streams[wait->other];
    struct vclock *event = &clocks->events[wait->other];
    return event->ticks.count || ot_vclock_raise(event, clocks->queue_count++, 1) ? event : NULL;
}

bool ot_clocks_follow(struct stream_clocks *clocks, const struct node *node)
{
    struct vclock *stream = &clocks->streams[node->stream];
    if (node->op == OP_RECORD_EVENT)
        return ot_vclock_copy(&clocks->events[node->other], stream);
    const struct vclock *awaited = ot_clocks_awaited(clocks, node);
    return awaited && ot_vclock_merge(stream, awaited);
}

void ot_clocks_release(struct stream_clocks *clocks)
{
    for (uint32_t i = 0; clocks->streams && i < clocks->stream_count + clocks->event_count; i++)
        ot_vclock_release(&clocks->streams[i]);
    ot_free(clocks->streams);
}
