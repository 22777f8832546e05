/* The race checker at the border between a plan and all that ran before it. */
#include "check/races.h"
#include "runtime/queue_reuse.h"
#include "runtime/queue_wait.h"
#include "runtime/workspace.h"

#include <stdio.h>

/* The clocks of a plan's streams and events. A trial walk has copies of them. */
struct walk {
    const struct bindings *bindings;
    struct vclock *copies;
    const struct plan *plan; /* these are for a check */
    const struct outline_entry *entry;
    struct race_list *races;
};

static struct vclock *stream_clock(const struct walk *walk, uint32_t stream)
{
    return walk->copies ? &walk->copies[stream]
                        : &walk->bindings->streams.items[stream]->queue->clock;
}

static struct vclock *event_clock(const struct walk *walk, uint32_t event)
{
    return walk->copies ? &walk->copies[walk->bindings->streams.count + event]
                        : &walk->bindings->events.items[event]->clock;
}

static bool copy_clocks(struct walk *walk)
{
    uint32_t streams = walk->bindings->streams.count,
             count = streams + walk->bindings->events.count;
    while (ot_workspace.trial_clocks.count < count)
        if (!ARRAY_PUSH(ot_workspace.trial_clocks, (struct vclock){0}))
            return false;
    for (uint32_t i = 0; i < count; i++)
        if (!ot_vclock_copy(&ot_workspace.trial_clocks.items[i],
                            i < streams ? stream_clock(walk, i) : event_clock(walk, i - streams)))
            return false;
    walk->copies = ot_workspace.trial_clocks.items;
    return true;
}

static bool follow_order(const struct walk *walk, const struct outline_entry *entry)
{
    struct vclock *clock = stream_clock(walk, entry->stream);
    switch (entry->kind) {
    case OUTLINE_RECORD:
        return ot_vclock_copy(event_clock(walk, entry->subject), clock);
    case OUTLINE_WAIT_EVENT:
        return ot_vclock_merge(clock, event_clock(walk, entry->subject));
    case OUTLINE_WAIT_STREAM:
        return ot_vclock_merge(clock, stream_clock(walk, entry->subject));
    default:
        return true;
    }
}

/* Copies the region only if it has to be moved. */
static const struct region *bound_region(const struct outline_access *access,
                                         const struct bindings *bindings, struct region *moved)
{
    int64_t offset = bindings->storages.items[access->storage].offset;
    if (!offset)
        return &access->region;
    *moved = access->region;
    moved->offset += offset * access->element_bytes;
    return moved;
}

static struct race_party party_of(const struct bindings *bindings, struct race_side side)
{
    struct race_party party = {.origin = bindings->calls.items[side.call], .writes = side.writes};
    ot_queue_stream_name(queue_of(bindings, side.stream), NO_INDEX, party.stream);
    return party;
}

static bool list_race(struct race_list *races, struct race race, const struct storage *storage)
{
    snprintf(race.tensor, sizeof race.tensor, "%s", storage->name ? storage->name : "");
    race.shape = storage->shape;
    return ARRAY_PUSH(races->list, race);
}

bool ot_list_plan_races(const struct plan *plan, const struct bindings *bindings,
                        struct race_list *races)
{
    for (uint32_t i = 0; i < plan->races.count; i++) {
        const struct plan_race *found = &plan->races.items[i];
        const struct bound_storage *bound = &bindings->storages.items[found->storage];
        struct race race = {.earlier = party_of(bindings, found->earlier),
                            .later = party_of(bindings, found->later),
                            .shared = found->shared,
                            .policy = found->policy};
        race.shared.first += bound->offset * found->element_bytes;
        race.shared.last += bound->offset * found->element_bytes;
        latch_take(&storage_root(bound->storage)->latch);
        bool listed = list_race(races, race, bound->storage);
        latch_drop(&storage_root(bound->storage)->latch);
        if (!listed)
            return false;
    }
    return true;
}

struct race_party ot_party_of_access(const struct access *access)
{
    struct race_party party = {.origin = {.site = access->site, .op = access->op},
                               .writes = access->writes};
    if (!ot_queue_stream_name(ot_queues[access->queue], access->stream, party.stream))
        snprintf(party.stream, sizeof party.stream, "stream %u (since freed)", access->stream);
    return party;
}

static struct race race_with(const struct conflict *conflict, const struct outline_entry *entry,
                             const struct outline_access *access, const struct bindings *bindings)
{
    uint32_t call = conflict->access.writes ? access->first_call : access->first_write;
    return (struct race){
        .earlier = ot_party_of_access(&conflict->access),
        .later = party_of(bindings,
                          (struct race_side){call, entry->stream, call == access->first_write}),
        .policy = access->policy};
}

/* A new storage may have a block that its first queue was still using. Making the tensor ordered
 * nothing, so another queue may rightly fill a part of it without waiting for that queue. */
static bool wait_for_last_owner(struct storage *storage, struct queue *queue,
                                const struct vclock *clock)
{
    struct block_use birth = storage->birth;
    if (!birth.queue || birth.tick <= vclock_get(clock, birth.queue->index) ||
        birth.tick <= vclock_get(&queue->silent, birth.queue->index) ||
        ot_queue_has_finished(birth.queue, birth.tick, false))
        return true;
    return ot_lock_further_queue(birth.queue) && ot_queue_order_after(queue, birth.queue, 0) &&
           ot_vclock_raise(&queue->silent, birth.queue->index, queue_tick(birth.queue));
}

static enum race_outcome settle_race(void *context, struct race_query *query,
                                     const struct conflict *conflict)
{
    const struct walk *walk = context;
    const struct bindings *bindings = walk->bindings;
    const struct outline_access *access = &walk->plan->accesses.items[walk->entry->subject];
    struct queue *queue = bindings->streams.items[walk->entry->stream]->queue;
    struct queue *other = ot_queues[conflict->access.queue];
    bool repairs = access->policy == OPTRACE_RACES_REPAIR ||
                   (access->policy == OPTRACE_RACES_ERROR && conflict->approximate);
    if (repairs && !ot_lock_further_queue(other))
        return RACE_FAILED;
    struct race race = race_with(conflict, walk->entry, access, bindings);
    race.shared = ot_regions_shared(query->region, &conflict->region);
    /* A conflict that may be false is waited for, and never refused. */
    race.is_doubtful = conflict->approximate;
    race.policy = repairs ? OPTRACE_RACES_REPAIR : race.policy;
    if (!conflict->is_muted &&
        (!list_race(walk->races, race, bindings->storages.items[access->storage].storage) ||
         race.policy == OPTRACE_RACES_ERROR))
        return RACE_FAILED;
    if (!repairs)
        return RACE_STANDS;
    other->epoch++;
    const struct vclock *known = ot_clock_of_stream_at(other, conflict->access.tick);
    bool ok = ot_queue_order_after(queue, other, race.later.origin.site) &&
              ot_vclock_merge(&queue->clock, known) &&
              ot_vclock_merge(stream_clock(walk, walk->entry->stream), known);
    return ok ? RACE_ORDERED : RACE_FAILED;
}

static bool check_access(struct walk *walk, const struct outline_entry *entry,
                         const struct outline_access *access)
{
    const struct bindings *bindings = walk->bindings;
    struct storage *root = storage_root(bindings->storages.items[access->storage].storage);
    struct queue *queue = bindings->streams.items[entry->stream]->queue;
    struct vclock *clock = stream_clock(walk, entry->stream);
    struct region moved;
    walk->entry = entry;
    return (access->policy == OPTRACE_RACES_OFF ||
            check_access_for_races(root->history, bound_region(access, bindings, &moved),
                                   access->first_write != NO_INDEX,
                                   (struct viewpoint){clock, &ot_workspace.seen}, settle_race,
                                   walk)) &&
           wait_for_last_owner(root, queue, clock);
}

bool ot_check_outline(const struct plan *plan, const struct bindings *bindings,
                      struct race_list *races)
{
    if (ot_queue_count == 1)
        return true;
    struct walk walk = {.bindings = bindings, .plan = plan, .races = races};
    if (plan->orders_streams && !copy_clocks(&walk))
        return false;
    for (uint32_t i = 0; i < plan->outline.count; i++) {
        const struct outline_entry *entry = &plan->outline.items[i];
        if (entry->kind == OUTLINE_ACCESS
                ? !check_access(&walk, entry, &plan->accesses.items[entry->subject])
                : !follow_order(&walk, entry))
            return false;
    }
    return true;
}

static bool commit_access(const struct outline_access *access, const struct bindings *bindings,
                          const struct stream *stream, const struct vclock *seen)
{
    bool writes = access->last_write != NO_INDEX;
    struct origin origin = bindings->calls.items[writes ? access->last_write : access->last_call];
    struct queue *queue = stream->queue;
    struct access noted = {.tick = queue_tick(queue),
                           .site = origin.site,
                           .queue = queue->index,
                           .stream = stream->number,
                           .epoch = queue->epoch,
                           .op = origin.op,
                           .writes = writes};
    struct region moved;
    return ot_history_add(&storage_root(bindings->storages.items[access->storage].storage)->history,
                          bound_region(access, bindings, &moved), &noted,
                          (struct viewpoint){&queue->clock, seen});
}

bool ot_commit_outline(const struct plan *plan, const struct bindings *bindings)
{
    struct walk walk = {.bindings = bindings};
    const struct vclock *seen = held_in_register(&ot_workspace.seen);
    for (uint32_t i = 0; i < plan->outline.count; i++) {
        const struct outline_entry *entry = &plan->outline.items[i];
        const struct stream *stream = bindings->streams.items[entry->stream];
        if (entry->kind == OUTLINE_TICK) {
            queue_advance(stream->queue);
        } else if (entry->kind == OUTLINE_ACCESS) {
            /* Under `off` too, since a later call may be checked under another policy. */
            if (!commit_access(&plan->accesses.items[entry->subject], bindings, stream, seen))
                return false;
        } else if (!follow_order(&walk, entry)) {
            return false;
        }
        if (entry->kind == OUTLINE_RECORD)
            stream->queue->epoch++;
        else if (entry->kind == OUTLINE_WAIT_STREAM)
            bindings->streams.items[entry->subject]->queue->epoch++;
    }
    return true;
}
