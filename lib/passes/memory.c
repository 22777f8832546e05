/* Gives each storage a buffer. A temporary that only one stream touches hands its buffer on to that
 * stream's later ones, so reuse follows the stream's order and never the position in the list. */
#include "passes/passes.h"

/* Bounds the search for a buffer in a very wide graph. */
enum { MOST_TRIED = 64 };

struct planner {
    struct compilation *compilation;
    const struct storage_use *uses;
    uint32_t *last_launch; /* for each storage: the first group of that launch */
    ARRAY(uint32_t) spare;
    struct index_map known_uses;
};

static bool may_share(const struct planner *planner, uint32_t index)
{
    const struct graph_storage *storage = &planner->compilation->graph.storages.items[index];
    /* Whatever touches a result later comes after its one write, and so after the temporaries. */
    return !storage->external && !storage->many_streams &&
           (!storage->escapes || planner->uses[index].is_value);
}

/* A temporary may grow a buffer, but a result keeps its own, and so needs the exact size. */
static uint32_t take_spare(struct planner *planner, const struct plan_buffer *wanted)
{
    struct plan_buffer *buffers = planner->compilation->plan->buffers.items;
    uint32_t best = NO_INDEX, count = planner->spare.count;
    int64_t least_waste = wanted->storage == NO_INDEX ? INT64_MAX : 1;
    for (uint32_t i = count > MOST_TRIED ? count - MOST_TRIED : 0; i < count; i++) {
        const struct plan_buffer *buffer = &buffers[planner->spare.items[i]];
        int64_t waste = buffer->bytes > wanted->bytes ? buffer->bytes - wanted->bytes
                                                      : wanted->bytes - buffer->bytes;
        if (buffer->stream == wanted->stream && waste < least_waste &&
            buffer->bytes <= 4 * wanted->bytes) {
            best = i;
            least_waste = waste;
        }
    }
    if (best == NO_INDEX)
        return NO_INDEX;
    uint32_t taken = planner->spare.items[best];
    planner->spare.items[best] = planner->spare.items[--planner->spare.count];
    buffers[taken].storage = wanted->storage;
    if (buffers[taken].bytes < wanted->bytes)
        buffers[taken].bytes = wanted->bytes;
    return taken;
}

static bool assign(struct planner *planner, uint32_t index, uint32_t stream, uint32_t launch)
{
    (void)launch;
    struct compilation *compilation = planner->compilation;
    struct plan *plan = compilation->plan;
    const struct graph_storage *storage = &compilation->graph.storages.items[index];
    uint32_t *buffer = &compilation->buffer_of[index];
    struct plan_buffer wanted = {storage_is_temporary(storage) ? NO_INDEX : index,
                                 storage->elements * dtype_bytes(storage->dtype),
                                 storage->first_stream, storage->contested};
    if (*buffer == NO_INDEX && may_share(planner, index))
        *buffer = take_spare(planner, &wanted);
    if (*buffer == NO_INDEX) {
        *buffer = plan->buffers.count;
        if (!ARRAY_PUSH(plan->buffers, wanted))
            return false;
    }
    uint32_t *known = index_map_at(&planner->known_uses, (uint64_t)*buffer << 32 | stream);
    if (!known || *known != NO_INDEX)
        return known;
    *known = plan->uses.count;
    return ARRAY_PUSH(plan->uses, (struct buffer_use){*buffer, stream});
}

static bool note_last_launch(struct planner *planner, uint32_t index, uint32_t stream,
                             uint32_t launch)
{
    (void)stream;
    planner->last_launch[index] = launch;
    return true;
}

static bool release_if_done(struct planner *planner, uint32_t index, uint32_t stream,
                            uint32_t launch)
{
    (void)stream;
    if (planner->last_launch[index] != launch || !may_share(planner, index) ||
        planner->compilation->graph.storages.items[index].escapes)
        return true;
    planner->last_launch[index] = NO_INDEX;
    return ARRAY_PUSH(planner->spare, planner->compilation->buffer_of[index]);
}

typedef bool storage_visitor(struct planner *planner, uint32_t index, uint32_t stream,
                             uint32_t launch);

static bool visit_launch(struct planner *planner, uint32_t launch, storage_visitor *visit)
{
    struct compilation *compilation = planner->compilation;
    const struct group *groups = compilation->groups.items;
    if (groups[launch].dead || groups[launch].follows)
        return true;
    uint32_t stream = group_node(compilation, &groups[launch])->stream;
    for (uint32_t at = launch; at != NO_INDEX; at = groups[at].next) {
        struct group_access access;
        for (uint32_t i = 0; ot_group_access(&compilation->graph, &groups[at], i, &access); i++)
            if (!visit(planner, access.storage, stream, launch))
                return false;
    }
    return true;
}

bool ot_plan_memory(struct compilation *compilation)
{
    uint32_t count = compilation->graph.storages.count;
    struct storage_use *uses = ot_graph_storage_uses(&compilation->graph);
    struct planner planner = {.compilation = compilation, .uses = uses};
    planner.last_launch = ot_alloc_zeroed(count, sizeof *planner.last_launch);
    compilation->buffer_of = ot_alloc_zeroed(count, sizeof *compilation->buffer_of);
    bool ok = uses && planner.last_launch && compilation->buffer_of;
    for (uint32_t i = 0; ok && i < count; i++)
        compilation->buffer_of[i] = NO_INDEX;
    for (uint32_t i = 0; ok && i < compilation->groups.count; i++)
        ok = visit_launch(&planner, i, note_last_launch);
    for (uint32_t i = 0; ok && i < compilation->groups.count; i++)
        ok = visit_launch(&planner, i, assign) && visit_launch(&planner, i, release_if_done);
    ot_free(uses);
    ot_free(planner.last_launch);
    ARRAY_RELEASE(planner.spare);
    ot_index_map_release(&planner.known_uses);
    return ok;
}
