/* Checks a command's accesses against the past of each storage.
 *
 * A history forgets an access once a later one covers it, and gives only the latest conflict. So
 * each call of the program has a history of its own, its ledger: a race that is only possible, or
 * suppressed, then hides none with another call. */
#include "command.h"

#include "check/races.h"

/* Fewer ledgers or entries than this are cheaper to keep than to make again. */
enum { FEW_LEDGERS = 8, FEW_ENTRIES = 32 };

struct ledger {
    struct party party; /* each entry has its own queue */
    struct history *history;
    struct shared_clock ticks; /* the latest in each chain */
    uint64_t newest_tick;
    uint32_t newest_chain;
    bool has_one_chain;
};

struct search {
    const struct use *use;
    const struct ledger *ledger;
};

static struct clock_mirror before, seen;
static const struct viewpoint now = {&before.plain, &seen.plain};
static ARRAY(struct race_query) queries; /* each one's tag is a search */
static ARRAY(struct search) searches;
static ARRAY(struct region) moved_regions;

static void release_ledger(struct ledger *ledger)
{
    ot_history_free(ledger->history);
    ot_shared_clock_release(&ledger->ticks);
}

void ot_release_ledgers(struct storage *storage)
{
    while (storage->ledgers.count)
        release_ledger(&storage->ledgers.items[--storage->ledgers.count]);
    ARRAY_RELEASE(storage->ledgers);
}

static void drop_seen_ledgers(struct storage *storage)
{
    for (uint32_t i = storage->ledgers.count; i-- > 0;) {
        struct ledger *ledger = &storage->ledgers.items[i];
        if (ledger->newest_tick <= vclock_get(&seen.plain, ledger->newest_chain) &&
            (storage->ledgers.count > FEW_LEDGERS ||
             ot_history_size(ledger->history) > FEW_ENTRIES) &&
            ot_shared_clock_includes(seen.shown, ledger->ticks)) {
            release_ledger(ledger);
            *ledger = storage->ledgers.items[--storage->ledgers.count];
        }
    }
}

static bool may_conflict(const struct command *command, const struct use *use,
                         const struct ledger *ledger)
{
    if (!(use->writes || ledger->party.writes) ||
        (use->assumption == ASSUMES_ATOMIC && ledger->party.assumption == ASSUMES_ATOMIC))
        return false;
    uint32_t chain = ledger->newest_chain;
    return !ledger->has_one_chain ||
           (chain != command->chain && ledger->newest_tick > vclock_get(now.stream, chain) &&
            ledger->newest_tick > vclock_get(now.seen, chain));
}

/* Lists the searches between two certain accesses, or all the others. */
static bool list_queries(const struct command *command, bool certain_ones)
{
    queries.count = searches.count = 0;
    if (!ARRAY_RESERVE(moved_regions, command->uses.count))
        return false;
    for (uint32_t i = 0; i < command->uses.count; i++) {
        const struct use *use = &command->uses.items[i];
        const struct storage *home = home_of(use->storage);
        const struct region *region = region_at_home(use, &moved_regions.items[i]);
        for (uint32_t k = 0; k < home->ledgers.count; k++) {
            const struct ledger *ledger = &home->ledgers.items[k];
            if (may_conflict(command, use, ledger) &&
                certain_ones ==
                    (is_certain(use->assumption) && is_certain(ledger->party.assumption)) &&
                !(ARRAY_PUSH(queries, (struct race_query){ledger->history, region, use->writes,
                                                          searches.count, 0}) &&
                  ARRAY_PUSH(searches, (struct search){use, ledger})))
                return false;
        }
    }
    return true;
}

/* A history takes the step's own chain from the clock too. */
static bool look_from(struct shared_clock clock, const struct command *command)
{
    return ot_clock_mirror_show(&before, clock) &&
           (!command->is_admitted || ot_vclock_raise(&before.plain, command->chain, command->tick));
}

static void look_away(const struct command *command)
{
    if (command->chain < before.plain.ticks.count)
        before.plain.ticks.items[command->chain] =
            ot_shared_clock_get(before.shown, command->chain);
}

/* Launches that share a counter may each have been observed before the other had moved it. Their
 * footprints are then of two different runs. */
static bool shares_atomics(const struct command *command)
{
    for (uint32_t i = 0; i < command->uses.count; i++) {
        const struct use *use = &command->uses.items[i];
        const struct storage *home = home_of(use->storage);
        for (uint32_t k = 0; use->assumption == ASSUMES_ATOMIC && k < home->ledgers.count; k++) {
            const struct ledger *ledger = &home->ledgers.items[k];
            struct region moved;
            struct conflict conflict;
            if (ledger->party.assumption == ASSUMES_ATOMIC &&
                ot_history_find_conflict(ledger->history, region_at_home(use, &moved), use->writes,
                                         now, &conflict))
                return true;
        }
    }
    return false;
}

struct check {
    struct command *command;
    ARRAY(uint64_t) standing; /* the ticks of commands whose certain race with it is suppressed */
};

static bool is_standing(const struct check *check, uint64_t tick)
{
    for (uint32_t i = 0; i < check->standing.count; i++)
        if (check->standing.items[i] == tick)
            return true;
    return false;
}

static enum race_outcome settle(void *context, struct race_query *query,
                                const struct conflict *conflict)
{
    struct check *check = context;
    struct command *command = check->command;
    const struct search *search = &searches.items[query->tag];
    const struct access *other = &conflict->access;
    struct storage *storage = search->use->storage;
    struct race race = {.earlier = search->ledger->party,
                        .later = party_of(command, search->use),
                        .storage = storage,
                        .earlier_region = conflict->region,
                        .later_region = search->use->region,
                        .serial = command->tick,
                        .is_repaired =
                            other->tick <= ot_shared_clock_get(command->repaired, other->queue)};
    race.earlier.queue = other->stream;
    race.earlier_region.offset -= storage->home_offset;
    if (!is_certain(race.earlier.assumption) || !is_certain(race.later.assumption)) {
        storage->is_contended = true;
        if (race.earlier.assumption != ASSUMES_OBSERVED &&
            race.later.assumption != ASSUMES_OBSERVED && !is_standing(check, other->tick))
            ot_report_race(&race);
        return RACE_STANDS;
    }
    if (race.earlier.assumption != ASSUMES_NOTHING && race.later.assumption != ASSUMES_NOTHING &&
        shares_atomics(command))
        race.earlier.assumption = race.later.assumption = ASSUMES_SAME_TURN;
    else if (conflict->approximate)
        race.earlier.assumption = ASSUMES_FOLDED;
    if (!ot_report_race(&race) || ot_layer.lists_all)
        return ARRAY_PUSH(check->standing, other->tick) ? RACE_STANDS : RACE_FAILED;
    struct shared_clock *clock = &command->before[VIEW_FIXED];
    look_away(command);
    return ot_follow_moment(other->queue, other->tick, clock) && look_from(*clock, command)
               ? RACE_ORDERED
               : RACE_FAILED;
}

static bool is_same_call(const struct party *a, const struct party *b)
{
    return a->site == b->site && a->call == b->call && a->argument == b->argument &&
           a->assumption == b->assumption && a->writes == b->writes;
}

static struct ledger *ledger_for(struct storage *storage, struct party party, uint32_t chain)
{
    for (uint32_t i = 0; i < storage->ledgers.count; i++)
        if (is_same_call(&storage->ledgers.items[i].party, &party))
            return &storage->ledgers.items[i];
    struct ledger ledger = {.party = party, .newest_chain = chain, .has_one_chain = true};
    return ARRAY_PUSH(storage->ledgers, ledger)
               ? &storage->ledgers.items[storage->ledgers.count - 1]
               : NULL;
}

static void note_use(const struct command *command, const struct use *use)
{
    struct ledger *ledger =
        ledger_for(home_of(use->storage), party_of(command, use), command->chain);
    if (!ledger)
        return;
    struct access access = {.tick = command->tick,
                            .queue = command->chain,
                            .stream = command->queue->number,
                            .writes = use->writes};
    struct region moved;
    ot_history_add(&ledger->history, region_at_home(use, &moved), &access, now);
    ledger->has_one_chain &= ledger->newest_chain == command->chain;
    ledger->newest_chain = command->chain;
    ledger->newest_tick = command->tick;
    ot_shared_clock_raise(&ledger->ticks, command->chain, command->tick);
    ot_shared_clock_raise(&use->storage->last_uses, command->chain, command->tick);
}

void ot_check_uses(struct command *command)
{
    if (!command->uses.count || !ot_clock_mirror_show(&seen, ot_seen[VIEW_FIXED]))
        return;
    for (uint32_t i = 0; i < command->uses.count; i++) {
        struct use *use = &command->uses.items[i];
        if (ot_layer.has_doubt && is_certain(use->assumption))
            use->assumption = ASSUMES_NO_ORDER;
        drop_seen_ledgers(home_of(use->storage));
    }
    struct check check = {.command = command};
    bool ok = look_from(command->before[VIEW_FIXED], command);
    for (int round = 0; ok && round < 2; round++)
        ok = list_queries(command, round == 0) &&
             check_races(queries.items, queries.count, now, settle, &check);
    for (uint32_t i = 0; ok && i < command->uses.count; i++)
        note_use(command, &command->uses.items[i]);
    ot_note_moment(command);
    look_away(command);
    ARRAY_RELEASE(check.standing);
}

/* Programs commonly free right after an unmap, whose bytes nobody will read. */
void ot_check_free(struct storage *storage, call_site site)
{
    const struct region all = {.run = storage->bytes};
    if (!ot_clock_mirror_show(&seen, ot_seen[VIEW_FIXED]))
        return;
    for (uint32_t i = 0; i < storage->ledgers.count; i++) {
        const struct ledger *ledger = &storage->ledgers.items[i];
        struct conflict conflict;
        if (ledger->party.call == CALL_SVM_UNMAP || call_is_map(ledger->party.call) ||
            !ot_history_find_conflict(ledger->history, &all, true,
                                      (struct viewpoint){&seen.plain, &seen.plain}, &conflict))
            continue;
        struct race race = {.cause = CAUSE_HOST_FREE,
                            .earlier = ledger->party,
                            .later = {.site = site, .call = CALL_HOST, .writes = true},
                            .storage = storage,
                            .earlier_region = conflict.region,
                            .later_region = all,
                            .serial = conflict.access.tick};
        race.earlier.queue = conflict.access.stream;
        if (ot_layer.has_doubt && is_certain(race.earlier.assumption))
            race.earlier.assumption = ASSUMES_NO_ORDER;
        if (race.earlier.assumption != ASSUMES_OBSERVED)
            ot_report_race(&race);
    }
}

struct repair {
    struct command *command;
    command_list *missing;
};

/* The last command of a chain is admitted, so waiting for it can never wait for a user event. */
static enum race_outcome wait_for_chain(void *context, struct race_query *query,
                                        const struct conflict *conflict)
{
    const struct repair *repair = context;
    const struct search *search = &searches.items[query->tag];
    struct command *last = ot_order_last_of_chain(conflict->access.queue);
    struct shared_clock *clock = &repair->command->repaired;
    if (!(last->event || last->has_ended) || last->is_cancelled ||
        search->use->assumption == ASSUMES_OBSERVED ||
        search->ledger->party.assumption == ASSUMES_OBSERVED)
        return RACE_STANDS;
    if (ARRAY_RESERVE(*repair->missing, 1) && ot_borrow_event(last))
        ot_commands_add(repair->missing, last);
    return ot_order_follow(clock, last, VIEW_FIXED) && look_from(*clock, repair->command)
               ? RACE_ORDERED
               : RACE_FAILED;
}

void ot_list_missing_waits(struct command *command, command_list *missing)
{
    struct repair repair = {command, missing};
    ot_order_foresee(command, &command->repaired);
    bool ok =
        ot_clock_mirror_show(&seen, ot_seen[VIEW_FIXED]) && look_from(command->repaired, command);
    for (int round = 0; ok && round < 2; round++)
        ok = list_queries(command, round == 0) &&
             check_races(queries.items, queries.count, now, wait_for_chain, &repair);
}
