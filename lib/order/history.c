/* A small history is one list. A large one has an index for each queue's reads and for its writes,
 * so that a search passes over whatever is ordered, and a read over other reads, at no cost.
 * With many such tracks, a directory says which of them have anything near an access. Past a limit,
 * the further queues share two mixed tracks, so that no access has to visit a track for each. */
#include "order/history.h"

#include "order/compact.h"

enum {
    LIST_LIMIT = 32,        /* a longer list turns into tracks */
    TRACKS_MINIMUM = 8,     /* tracks with fewer entries turn back */
    FIRST_COMPACTION = 256, /* later ones come each time a track has doubled */
    DIRECTORY_TRACKS = 6,   /* with fewer tracks or entries, a directory does not pay */
    DIRECTORY_ENTRIES = 256,
    MAX_TRACKS = 128,
};

#define MIXED_QUEUES UINT32_MAX

struct track {
    uint32_t queue;
    bool writes;
    uint32_t compacted_count; /* the fewest entries since the last compaction */
    struct entry_tree tree;
};

/* Either the list or the tracks are empty. */
struct history {
    struct entry_list list;
    ARRAY(struct track) tracks;
    struct entry_tree directory; /* empty, or it covers every entry, and some that have gone */
    uint64_t serial, muted_through;
};

/* An access that is being added. */
struct arrival {
    struct probe probe;
    const struct access *access;
    struct viewpoint now;
};

static uint64_t tick_before(const struct arrival *arrival, uint32_t queue)
{
    const struct access *access = arrival->access;
    return queue == access->queue ? access->tick : vclock_get(arrival->now.stream, queue);
}

static const struct entry *find_in_list(const struct entry_list *list, const struct probe *probe,
                                        struct viewpoint now)
{
    const struct entry *latest = NULL;
    for (const struct entry *entry = entry_at(list, 0); entry; entry = entry_after(list, entry))
        if ((probe->writes || entry->writes) && entry->tick > known_tick(now, entry->queue) &&
            (!latest || entry->serial > latest->serial) && entry_overlaps(entry, probe))
            latest = entry;
    return latest;
}

static void begin_search(struct tree_search *search, const struct probe *probe)
{
    search->probe = *probe;
    ot_footprint_of(&search->shadow, probe->region);
}

static queue_set queues_near(const struct history *history, struct tree_search *search)
{
    return history->directory.summary.count ? ot_entry_tree_queues_near(&history->directory, search)
                                            : ALL_QUEUES;
}

static bool is_near(const struct track *track, queue_set near)
{
    return near & (track->queue == MIXED_QUEUES ? ALL_QUEUES : queue_set_of(track->queue));
}

static const struct entry *find_in_tracks(const struct history *history, const struct probe *probe,
                                          struct viewpoint now)
{
    struct tree_search search;
    begin_search(&search, probe);
    const struct entry *latest = NULL;
    queue_set near = queues_near(history, &search);
    for (uint32_t i = 0; near && i < history->tracks.count; i++) {
        const struct track *track = &history->tracks.items[i];
        search.known_tick = known_tick(now, track->queue);
        search.mixed = track->queue == MIXED_QUEUES ? &now : NULL;
        if ((probe->writes || track->writes) && is_near(track, near))
            latest = ot_entry_tree_find(&track->tree, &search, latest);
    }
    return latest;
}

bool ot_history_find_conflict(const struct history *history, const struct region *region,
                              bool writes, struct viewpoint now, struct conflict *conflict)
{
    if (!history || region->run == 0)
        return false;
    struct probe probe = {region, region_last(region), writes};
    const struct entry *entry = history->tracks.count ? find_in_tracks(history, &probe, now)
                                                      : find_in_list(&history->list, &probe, now);
    if (!entry)
        return false;
    conflict->access = (struct access){.tick = entry->tick,
                                       .site = entry->site,
                                       .queue = entry->queue,
                                       .stream = entry->stream,
                                       .op = entry->op,
                                       .writes = entry->writes,
                                       .epoch = entry->epoch};
    conflict->is_muted = entry->serial <= history->muted_through;
    conflict->approximate = entry->approximate || conflict->is_muted;
    entry_region(entry, &conflict->region);
    return true;
}

static inline void stamp_entry(struct entry *entry, struct history *history,
                               const struct access *access)
{
    entry->tick = access->tick;
    entry->serial = ++history->serial;
    entry->site = access->site;
    entry->queue = access->queue;
    entry->stream = access->stream;
    entry->epoch = access->epoch;
    entry->op = access->op;
    entry->writes = access->writes;
    entry->approximate = entry->redundant = false;
}

static inline void fill_entry(struct entry *entry, struct history *history,
                              const struct arrival *arrival)
{
    stamp_entry(entry, history, arrival->access);
    entry_set_region(entry, arrival->probe.region);
}

static bool append_arrival(struct history *history, const struct arrival *arrival)
{
    struct entry *entry = entry_list_extend(&history->list, arrival->probe.region->rank);
    if (entry)
        fill_entry(entry, history, arrival);
    return entry != NULL;
}

static inline bool is_obsolete(const struct entry *entry, const struct arrival *arrival)
{
    return entry->tick <= vclock_get(arrival->now.seen, entry->queue) ||
           (entry_is_hidden_by(entry, &arrival->probe) &&
            entry->tick <= tick_before(arrival, entry->queue));
}

static bool add_to_list(struct history *history, const struct arrival *arrival)
{
    struct entry_list *list = &history->list;
    int rank = arrival->probe.region->rank;
    struct entry *vacant = NULL;
    bool any_to_drop = false;
    for (struct entry *entry = entry_at(list, 0); entry; entry = entry_after(list, entry)) {
        entry->redundant = is_obsolete(entry, arrival);
        if (entry->redundant && !vacant && entry->rank == rank)
            vacant = entry;
        else if (entry->redundant)
            any_to_drop = true;
    }
    if (vacant)
        fill_entry(vacant, history, arrival);
    else if (!append_arrival(history, arrival))
        return false;
    if (any_to_drop)
        entry_list_drop(list, entry_is_redundant, NULL);
    return true;
}

static bool insert_in_track(struct history *history, const struct entry *entry)
{
    struct track *mixed = NULL;
    for (uint32_t i = 0; i < history->tracks.count; i++) {
        struct track *track = &history->tracks.items[i];
        if (track->queue == entry->queue && track->writes == entry->writes)
            return ot_entry_tree_insert(&track->tree, entry);
        if (track->queue == MIXED_QUEUES && track->writes == entry->writes)
            mixed = track;
    }
    if (mixed && history->tracks.count >= MAX_TRACKS)
        return ot_entry_tree_insert(&mixed->tree, entry);
    struct track track = {.queue = history->tracks.count < MAX_TRACKS ? entry->queue : MIXED_QUEUES,
                          .writes = entry->writes};
    return ARRAY_RESERVE(history->tracks, 1) && ot_entry_tree_insert(&track.tree, entry) &&
           ARRAY_PUSH(history->tracks, track);
}

static void release_tracks(struct history *history)
{
    for (uint32_t i = 0; i < history->tracks.count; i++)
        ot_entry_tree_release(&history->tracks.items[i].tree);
    ARRAY_RELEASE(history->tracks);
    ot_entry_tree_release(&history->directory);
}

static bool move_list_to_tracks(struct history *history)
{
    struct entry_list *list = &history->list;
    for (const struct entry *entry = entry_at(list, 0); entry; entry = entry_after(list, entry)) {
        if (!insert_in_track(history, entry)) {
            release_tracks(history);
            return false;
        }
    }
    entry_list_clear(list);
    return true;
}

static bool append_to_list(struct entry *entry, void *list)
{
    return entry_list_append(list, entry);
}

static bool move_tracks_to_list(struct history *history)
{
    for (uint32_t i = 0; i < history->tracks.count; i++) {
        if (!ot_entry_tree_visit(&history->tracks.items[i].tree, append_to_list, &history->list)) {
            entry_list_clear(&history->list);
            return false;
        }
    }
    release_tracks(history);
    return true;
}

static void drop_obsolete_from_tracks(struct history *history, const struct arrival *arrival)
{
    struct tree_search search;
    begin_search(&search, &arrival->probe);
    queue_set near = queues_near(history, &search);
    for (uint32_t i = history->tracks.count; i-- > 0;) {
        struct track *track = &history->tracks.items[i];
        ot_entry_tree_drop_through(&track->tree, vclock_get(arrival->now.seen, track->queue));
        search.known_tick = tick_before(arrival, track->queue);
        search.mixed = track->queue == MIXED_QUEUES ? &arrival->now : NULL;
        if ((arrival->probe.writes || !track->writes) && is_near(track, near))
            ot_entry_tree_drop_hidden(&track->tree, &search, history->serial);
        if (track->tree.summary.count == 0) {
            ot_entry_tree_release(&track->tree);
            *track = history->tracks.items[--history->tracks.count];
        }
    }
}

static bool mark_if_seen(struct entry *entry, void *seen)
{
    entry->redundant = entry->tick <= vclock_get(seen, entry->queue);
    return true;
}

/* Only the entries of one queue can stand for each other. */
static bool compact_track(struct track *track, const struct vclock *seen)
{
    if (track->queue != MIXED_QUEUES)
        return ot_compact_entries(&track->tree);
    ot_entry_tree_visit(&track->tree, mark_if_seen, (void *)seen);
    ot_entry_tree_drop_redundant(&track->tree);
    return true;
}

static bool compact_when_due(struct history *history, struct track *track,
                             const struct vclock *seen)
{
    uint32_t count = track->tree.summary.count;
    if (count >= FIRST_COMPACTION && count / 2 >= track->compacted_count) {
        if (count > HISTORY_EXACT_ENTRIES) /* folded entries may cover new bytes */
            ot_entry_tree_release(&history->directory);
        if (!compact_track(track, seen))
            return false;
        track->compacted_count = track->tree.summary.count;
    } else if (count < track->compacted_count) {
        track->compacted_count = count;
    }
    return true;
}

static bool add_to_directory(struct entry *entry, void *directory)
{
    return ot_entry_tree_insert(directory, entry);
}

/* It is made anew once half of it has gone. */
static bool update_directory(struct history *history, const struct entry *added, uint32_t size)
{
    struct entry_tree *directory = &history->directory;
    if (directory->summary.count > 2 * size)
        ot_entry_tree_release(directory);
    if (directory->summary.count)
        return ot_entry_tree_insert(directory, added);
    if (history->tracks.count < DIRECTORY_TRACKS || size < DIRECTORY_ENTRIES)
        return true;
    for (uint32_t i = 0; i < history->tracks.count; i++)
        if (!ot_entry_tree_visit(&history->tracks.items[i].tree, add_to_directory, directory))
            return false;
    return true;
}

static bool add_to_tracks(struct history *history, const struct arrival *arrival)
{
    /* The idle list is where the entry is put together. */
    bool ok =
        append_arrival(history, arrival) && insert_in_track(history, entry_at(&history->list, 0));
    if (ok)
        drop_obsolete_from_tracks(history, arrival);
    for (uint32_t i = 0; ok && i < history->tracks.count; i++)
        ok = compact_when_due(history, &history->tracks.items[i], arrival->now.seen);
    uint32_t size = ot_history_size(history) - history->list.count;
    ok = ok && update_directory(history, entry_at(&history->list, 0), size);
    entry_list_clear(&history->list);
    if (!ok)
        ot_entry_tree_release(&history->directory);
    return ok && (size >= TRACKS_MINIMUM || move_tracks_to_list(history));
}

/* A loop makes the same access again and again. The entry of its last turn, if the access would
 * replace that and need hide no other. */
static inline struct entry *find_repeated(const struct history *history,
                                          const struct region *region, const struct access *access)
{
    const struct entry_list *list = &history->list;
    if (list->count > (access->writes ? 1 : 2))
        return NULL;
    for (struct entry *entry = entry_at(list, 0); entry; entry = entry_after(list, entry))
        if (entry->queue == access->queue && entry->writes == access->writes &&
            entry_has_region(entry, region))
            return entry;
    return NULL;
}

static __attribute__((noinline)) bool add_access(struct history **history,
                                                 const struct region *region,
                                                 const struct access *access, struct viewpoint now)
{
    if (!*history)
        *history = ot_alloc_zeroed(1, sizeof **history);
    if (!*history)
        return false;
    struct arrival arrival = {{region, region_last(region), access->writes}, access, now};
    if ((*history)->tracks.count)
        return add_to_tracks(*history, &arrival);
    return add_to_list(*history, &arrival) &&
           ((*history)->list.count <= LIST_LIMIT || move_list_to_tracks(*history));
}

void ot_history_mute(struct history *history)
{
    if (history)
        history->muted_through = history->serial;
}

bool ot_history_add(struct history **history, const struct region *region,
                    const struct access *access, struct viewpoint now)
{
    struct entry *repeated = *history ? find_repeated(*history, region, access) : NULL;
    if (!repeated)
        return region->run == 0 || add_access(history, region, access, now);
    stamp_entry(repeated, *history, access);
    return true;
}

static bool raise_to_entry(struct entry *entry, void *clock)
{
    return ot_vclock_raise(clock, entry->queue, entry->tick);
}

bool ot_history_raise_clock(const struct history *history, struct vclock *clock)
{
    if (!history)
        return true;
    bool ok = true;
    const struct entry_list *list = &history->list;
    for (const struct entry *entry = entry_at(list, 0); entry; entry = entry_after(list, entry))
        ok = ok && ot_vclock_raise(clock, entry->queue, entry->tick);
    for (uint32_t i = 0; i < history->tracks.count; i++) {
        const struct track *track = &history->tracks.items[i];
        ok = ok && (track->queue == MIXED_QUEUES
                        ? ot_entry_tree_visit(&track->tree, raise_to_entry, clock)
                        : ot_vclock_raise(clock, track->queue, track->tree.summary.newest_tick));
    }
    return ok;
}

uint32_t ot_history_size(const struct history *history)
{
    if (!history)
        return 0;
    uint32_t count = history->list.count;
    for (uint32_t i = 0; i < history->tracks.count; i++)
        count += history->tracks.items[i].tree.summary.count;
    return count;
}

void ot_history_clear(struct history *history)
{
    entry_list_clear(&history->list);
    if (history->tracks.items)
        release_tracks(history);
}

void ot_history_free(struct history *history)
{
    if (!history)
        return;
    entry_list_release(&history->list);
    release_tracks(history);
    ot_free(history);
}
