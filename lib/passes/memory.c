/* Gives each storage a place in a buffer. Temporaries take turns in shared buffers, and in those of
 * results that are made later. Reuse follows the order of the streams, never the position in the
 * list.
 */
#include "passes/passes.h"

#include "core/arithmetic.h"
#include "passes/lifetime.h"
#include "passes/stream_clocks.h"
#include "plan/instance.h"

/* With more, clocks are too large to keep, and only a stream's own order counts. */
enum { MAX_CLOCKED_STREAMS = 64 };

struct planner {
    struct compilation *compilation;
    struct stream_clocks clocks;
    const struct vclock **waited_for; /* for each stream: a kept copy of its clock, or null */
    uint32_t *lifetime_of;            /* for each storage, plus 1; 0 if it shares nothing */
    struct moment latest;
    uint32_t line;
    ARRAY(struct lifetime) lifetimes;
    ARRAY(struct size) bytes;         /* for each buffer */
    ARRAY(struct buffer_use) touches; /* of storages */
};

/* Whatever touches a result later comes after its one write, and so after the temporaries. */
static bool may_share(const struct compilation *compilation, uint32_t index)
{
    const struct graph_storage *storage = &compilation->graph.storages.items[index];
    return !storage->external && (!storage->escapes || compilation->uses[index].is_value);
}

static bool keep_clock(struct planner *planner, uint32_t stream)
{
    struct graph *graph = &planner->compilation->graph;
    if (planner->waited_for[stream] || graph->stream_count == 1 ||
        graph->stream_count > MAX_CLOCKED_STREAMS)
        return true;
    struct vclock copy = planner->clocks.streams[stream];
    copy.ticks.count = (uint32_t)min_i64(copy.ticks.count, graph->stream_count);
    copy.ticks.items = ot_graph_keep(graph, copy.ticks.items, copy.ticks.count * sizeof(uint64_t));
    planner->waited_for[stream] =
        copy.ticks.items ? ot_graph_keep(graph, &copy, sizeof copy) : NULL;
    return planner->waited_for[stream];
}

static bool start_lifetime(struct planner *planner, uint32_t index, const struct node *node,
                           struct moment now, uint32_t launch)
{
    const struct graph_storage *storage = &planner->compilation->graph.storages.items[index];
    struct size bytes = storage_bytes(storage);
    planner->lifetime_of[index] = planner->lifetimes.count + 1;
    return keep_clock(planner, now.stream) &&
           ARRAY_PUSH(planner->lifetimes,
                      (struct lifetime){.bytes = max_i64(size_hint(bytes), size_actual(bytes)),
                                        .size = size_is_constant(bytes) ? size_of(0) : bytes,
                                        .device = target_of(planner->compilation, node),
                                        .is_result = storage->escapes,
                                        .first_launch = launch,
                                        .line = planner->line,
                                        .start = now,
                                        .before_start = planner->waited_for[now.stream],
                                        .never_ends = storage->escapes});
}

static void extend_lifetime(const struct planner *planner, struct lifetime *lifetime,
                            struct moment now, uint32_t launch)
{
    const struct vclock *clock = &planner->clocks.streams[now.stream];
    if (lifetime->line != planner->line)
        lifetime->line = NO_INDEX;
    lifetime->last_launch = launch;
    lifetime->is_shared |= vclock_get(clock, lifetime->start.stream) < lifetime->start.tick;
    int at = 0;
    while (at < lifetime->end_count && lifetime->ends[at].stream != now.stream)
        at++;
    lifetime->never_ends |= at == MAX_ENDS;
    if (at == MAX_ENDS)
        return;
    lifetime->ends[at] = now;
    lifetime->end_count += at == lifetime->end_count;
}

static bool follow_launch(struct planner *planner, uint32_t launch)
{
    const struct compilation *compilation = planner->compilation;
    const struct group *groups = compilation->groups.items;
    const struct node *node = group_node(compilation, &groups[launch]);
    if (!node_computes(node)) {
        planner->waited_for[node->stream] = NULL;
        return ot_clocks_follow(&planner->clocks, node);
    }
    struct moment now = {node->stream, (uint32_t)ot_clocks_tick(&planner->clocks, node->stream)};
    const struct vclock *clock = &planner->clocks.streams[now.stream];
    planner->line += vclock_get(clock, planner->latest.stream) < planner->latest.tick;
    planner->latest = now;
    for (uint32_t at = launch; at != NO_INDEX; at = groups[at].next) {
        struct group_access access;
        for (uint32_t i = 0; ot_group_access(&compilation->graph, &groups[at], i, &access); i++) {
            uint32_t index = access.storage;
            if (!ARRAY_PUSH(planner->touches, (struct buffer_use){index, now.stream}))
                return false;
            if (!may_share(compilation, index))
                continue;
            if (!planner->lifetime_of[index] && !start_lifetime(planner, index, node, now, launch))
                return false;
            extend_lifetime(planner, &planner->lifetimes.items[planner->lifetime_of[index] - 1],
                            now, launch);
        }
    }
    return true;
}

/* Storages come here in the order of their first use. `shared` has a buffer for each lifetime. */
static bool assign(struct planner *planner, uint32_t index, uint32_t *shared)
{
    struct compilation *compilation = planner->compilation;
    struct plan *plan = compilation->plan;
    struct graph_storage *storage = &compilation->graph.storages.items[index];
    struct plan_buffer own = {storage_is_temporary(storage) ? NO_INDEX : index, 0,
                              storage->first_stream, storage->is_shared};
    compilation->buffer_of[index] = plan->buffers.count;
    if (!planner->lifetime_of[index])
        return ARRAY_PUSH(plan->buffers, own) && ARRAY_PUSH(planner->bytes, storage_bytes(storage));
    const struct lifetime *lifetime = &planner->lifetimes.items[planner->lifetime_of[index] - 1];
    own.stream = lifetime->start.stream;
    own.is_shared = lifetime->is_shared;
    if (!shared[lifetime->buffer]) {
        shared[lifetime->buffer] = plan->buffers.count + 1;
        if (!ARRAY_PUSH(plan->buffers, own) || !ARRAY_PUSH(planner->bytes, size_of(0)))
            return false;
    }
    compilation->buffer_of[index] = shared[lifetime->buffer] - 1;
    struct size *bytes = &planner->bytes.items[compilation->buffer_of[index]];
    struct size start = size_mul(lifetime->place, size_of(PACKING_ALIGNMENT));
    struct size end = size_add(start, storage_bytes(storage));
    *bytes = size_max(*bytes, end);
    /* Past that size, they must be packed in more buffers. */
    if (lifetime->offset)
        size_at_most(end, size_of_limit(lifetime->device->largest_buffer));
    if (lifetime->is_result)
        plan->buffers.items[compilation->buffer_of[index]].storage = index;
    storage->origin =
        size_sub(storage->origin, size_ceil_div(start, size_of(dtype_bytes(storage->dtype))));
    return true;
}

static bool assign_all(struct planner *planner)
{
    struct compilation *compilation = planner->compilation;
    struct index_map known_uses = {0};
    uint32_t *shared = ot_alloc_zeroed(planner->lifetimes.count, sizeof *shared);
    bool ok = shared;
    for (uint32_t i = 0; ok && i < planner->touches.count; i++) {
        struct buffer_use use = planner->touches.items[i];
        ok = compilation->buffer_of[use.buffer] != NO_INDEX || assign(planner, use.buffer, shared);
        use.buffer = compilation->buffer_of[use.buffer];
        uint32_t *known =
            ok ? index_map_at(&known_uses, (uint64_t)use.buffer << 32 | use.stream) : NULL;
        ok = known && (*known != NO_INDEX || ARRAY_PUSH(compilation->plan->uses, use));
        if (ok)
            *known = i;
    }
    struct plan *plan = compilation->plan;
    for (uint32_t i = 0; ok && i < planner->bytes.count; i++)
        ok = PLAN_SET(plan, PART_BUFFERS, 0, plan->buffers.items[i].bytes, planner->bytes.items[i]);
    ot_free(shared);
    ot_index_map_release(&known_uses);
    return ok;
}

/* The code was generated as if each temporary began its buffer. */
static void shift_offsets(const struct graph *graph, struct section *section)
{
    for (uint32_t i = 0; i < section->parameters.count; i++) {
        struct parameter *parameter = &section->parameters.items[i];
        if (parameter->kind == PARAMETER_OFFSET && parameter->is_fixed)
            parameter->value =
                size_sub(parameter->value, graph->storages.items[parameter->source].origin);
    }
}

bool ot_plan_memory(struct compilation *compilation)
{
    const struct graph *graph = &compilation->graph;
    struct group *groups = compilation->groups.items;
    struct planner planner = {.compilation = compilation};
    planner.waited_for =
        (const struct vclock **)ot_alloc_zeroed(graph->stream_count, sizeof(struct vclock *));
    planner.lifetime_of = ot_alloc_zeroed(graph->storages.count, sizeof *planner.lifetime_of);
    compilation->buffer_of = ot_alloc(graph->storages.count * sizeof *compilation->buffer_of);
    bool ok = planner.waited_for && planner.lifetime_of && compilation->buffer_of &&
              ot_clocks_init(&planner.clocks, graph);
    for (uint32_t i = 0; ok && i < graph->storages.count; i++)
        compilation->buffer_of[i] = NO_INDEX;
    for (uint32_t i = 0; ok && i < compilation->groups.count; i++)
        ok = groups[i].dead || groups[i].follows || follow_launch(&planner, i);
    ok = ok && ot_pack_lifetimes(planner.lifetimes.items, planner.lifetimes.count) &&
         assign_all(&planner);
    for (uint32_t i = 0; ok && i < compilation->groups.count; i++)
        shift_offsets(graph, &groups[i].section);
    ot_clocks_release(&planner.clocks);
    ot_free((void *)planner.waited_for);
    ot_free(planner.lifetime_of);
    ARRAY_RELEASE(planner.lifetimes);
    ARRAY_RELEASE(planner.touches);
    ARRAY_RELEASE(planner.bytes);
    return ok;
}
