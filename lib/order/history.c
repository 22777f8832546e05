#include "order/history.h"

#include "order/entry.h"

struct history {
    struct entry_list few;
    uint64_t serial;
};

struct arrival {
    struct probe probe;
    struct viewpoint now;
    uint32_t lane;
};

static uint64_t known_tick(struct viewpoint now, uint32_t lane)
{
    uint64_t by_stream = vclock_get(now.stream, lane);
    uint64_t by_host = vclock_get(now.seen, lane);
    return by_stream > by_host ? by_stream : by_host;
}

bool ot_history_find_rival(const struct history *history, const struct region *region, bool writes,
                           struct viewpoint now, struct rival *rival)
{
    if (!history || region->run == 0)
        return false;
    struct probe probe = {region, region_last(region), writes};
    const struct entry *latest = NULL;
    for (const struct entry *entry = entry_at(&history->few, 0); entry;
         entry = entry_after(&history->few, entry))
        if ((writes || entry->writes) && entry->tick > known_tick(now, entry->lane) &&
            entry_overlaps(entry, &probe))
            latest = entry;
    if (!latest)
        return false;
    *rival = (struct rival){.access = {latest->tick, latest->site, latest->lane, latest->stream,
                                       latest->op, latest->writes, latest->epoch}};
    entry_region(latest, &rival->region);
    return true;
}

static bool is_obsolete(const struct entry *entry, const void *context)
{
    const struct arrival *arrival = context;
    if (entry->tick <= vclock_get(arrival->now.seen, entry->lane))
        return true;
    return (entry->lane == arrival->lane ||
            entry->tick <= vclock_get(arrival->now.stream, entry->lane)) &&
           entry_is_hidden_by(entry, &arrival->probe);
}

bool ot_history_add(struct history **history, const struct region *region,
                    const struct access *access, struct viewpoint now)
{
    if (region->run == 0)
        return true;
    if (!*history)
        *history = ot_alloc_zeroed(1, sizeof **history);
    if (!*history || !ARRAY_RESERVE((*history)->few.bytes, entry_bytes(region->rank)))
        return false;
    struct arrival arrival = {{region, region_last(region), access->writes}, now, access->lane};
    entry_list_drop(&(*history)->few, is_obsolete, &arrival);
    struct entry *entry = entry_list_extend(&(*history)->few, region->rank);
    *entry = (struct entry){.tick = access->tick,
                            .serial = ++(*history)->serial,
                            .site = access->site,
                            .lane = access->lane,
                            .stream = access->stream,
                            .epoch = access->epoch,
                            .op = access->op,
                            .writes = access->writes};
    entry_set_region(entry, region);
    return true;
}

uint32_t ot_history_size(const struct history *history)
{
    return history ? history->few.count : 0;
}

void ot_history_free(struct history *history)
{
    if (history)
        entry_list_release(&history->few);
    ot_free(history);
}
