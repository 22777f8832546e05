/* Runs the race checker over the finished steps and their shared buffers. That proves that no pass
 * has dropped a needed wait, moved work across one, or given unordered streams one buffer. */
#include "passes/passes.h"

#include "check/races.h"
#include "core/diagnostic.h"
#include "passes/stream_clocks.h"

struct verifier {
    const struct compilation *compilation;
    struct stream_clocks clocks;
    struct history **histories; /* for each buffer */
};

struct checked_access {
    uint32_t stream, buffer;
};

static enum race_outcome refuse_plan(void *context, struct race_query *query,
                                     const struct conflict *conflict)
{
    (void)query;
    const struct checked_access *access = context;
    ot_fail(FAIL_INTERNAL, "in the finished plan, streams %u and %u race on buffer %u",
            conflict->access.queue, access->stream, access->buffer);
    return RACE_FAILED;
}

static bool check_group(struct verifier *verifier, const struct group *group, uint32_t stream)
{
    const struct compilation *compilation = verifier->compilation;
    struct access access = {.tick = ot_clocks_tick(&verifier->clocks, stream), .queue = stream};
    struct viewpoint now = clocks_viewpoint(&verifier->clocks, stream);
    struct group_access touched;
    for (uint32_t i = 0; ot_group_access(&compilation->graph, group, i, &touched); i++) {
        uint32_t buffer = compilation->buffer_of[touched.storage];
        struct history **history = &verifier->histories[buffer];
        const struct graph_storage *storage = &compilation->graph.storages.items[touched.storage];
        touched.region.offset -=
            storage->external ? 0 : size_actual(storage->origin) * dtype_bytes(storage->dtype);
        access.writes = touched.writes;
        if (!check_access_for_races(*history, &touched.region, touched.writes, now, refuse_plan,
                                    &(struct checked_access){stream, buffer}) ||
            !ot_history_add(history, &touched.region, &access, now))
            return false;
    }
    return true;
}

bool ot_verify_plan(struct compilation *compilation)
{
    if (compilation->graph.stream_count == 1 || compilation->has_standing_race)
        return true;
    uint32_t buffer_count = compilation->plan->buffers.count;
    struct verifier verifier = {.compilation = compilation};
    verifier.histories = ot_alloc_zeroed(buffer_count, sizeof(struct history *));
    bool ok = verifier.histories && ot_clocks_init(&verifier.clocks, &compilation->graph);
    const struct group *groups = compilation->groups.items;
    for (uint32_t i = 0; ok && i < compilation->groups.count; i++) {
        const struct node *node = group_node(compilation, &groups[i]);
        if (groups[i].dead || groups[i].follows)
            continue;
        if (!node_computes(node))
            ok = ot_clocks_follow(&verifier.clocks, node);
        for (uint32_t at = i; ok && node_computes(node) && at != NO_INDEX; at = groups[at].next)
            ok = check_group(&verifier, &groups[at], node->stream);
    }
    for (uint32_t i = 0; verifier.histories && i < buffer_count; i++)
        ot_history_free(verifier.histories[i]);
    ot_free((void *)verifier.histories);
    ot_clocks_release(&verifier.clocks);
    return ok;
}
