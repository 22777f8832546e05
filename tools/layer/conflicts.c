/* Checks a command's accesses against the history of each storage. */
#include "command.h"

/* A history keeps a site, an op and a stream for its caller. The stream holds the rest. */
enum { ASSUMPTION_BITS = 3, CALL_BITS = 6 };

static struct access access_of(const struct command *command, const struct use *use, uint64_t tick)
{
    uint32_t packed = command->queue->number << CALL_BITS | command->call;
    return (struct access){.tick = tick,
                           .site = command->site,
                           .lane = command->lane,
                           .stream = packed << ASSUMPTION_BITS | use->assumption,
                           .op = use->argument,
                           .writes = use->writes};
}

static struct party party_of(const struct access *access)
{
    return (struct party){.site = access->site,
                          .call = access->stream >> ASSUMPTION_BITS & ((1U << CALL_BITS) - 1),
                          .queue = access->stream >> (ASSUMPTION_BITS + CALL_BITS),
                          .argument = access->op,
                          .assumption = access->stream & ((1U << ASSUMPTION_BITS) - 1),
                          .writes = access->writes};
}

static void report(const struct command *command, const struct use *use,
                   const struct access *access, const struct rival *rival, enum view view)
{
    const struct access *other = &rival->access;
    struct conflict conflict = {.earlier = party_of(other),
                                .later = party_of(access),
                                .storage = use->storage,
                                .earlier_region = &rival->region,
                                .later_region = &use->region,
                                .serial = command->tick,
                                .is_repaired =
                                    other->tick <= vclock_get(&command->repaired, other->lane) ||
                                    other->tick <= vclock_get(&ot_seen[VIEW_ALL], other->lane)};
    conflict.is_repaired &= ot_layer.repairs;
    if (view == VIEW_ALL && conflict.earlier.assumption == ASSUMES_NOTHING &&
        use->assumption == ASSUMES_NOTHING)
        return;
    if (rival->approximate)
        conflict.earlier.assumption = ASSUMES_FOLDED;
    ot_report_conflict(&conflict);
}

static void check_use(struct command *command, const struct use *use, uint64_t tick, enum view view)
{
    struct history **history = &use->storage->histories[view];
    struct vclock *clock = &command->clocks[view];
    struct viewpoint now = {clock, &ot_seen[view]};
    struct access access = access_of(command, use, tick);
    struct rival rival;
    if (!ot_vclock_raise(clock, command->lane, tick))
        return;
    while (ot_history_find_rival(*history, &use->region, use->writes, now, &rival)) {
        report(command, use, &access, &rival, view);
        if (!ot_follow_moment(view, rival.access.lane, rival.access.tick, clock))
            return;
    }
    ot_note_moment(view, command->lane, clock);
    ot_history_add(history, &use->region, &access, now);
}

void ot_check_uses(struct command *command)
{
    for (uint32_t i = 0; i < command->uses.count; i++) {
        struct use *use = &command->uses.items[i];
        if (ot_layer.has_doubt && use->assumption == ASSUMES_NOTHING)
            use->assumption = ASSUMES_NO_ORDER;
        if (use->assumption == ASSUMES_NOTHING)
            check_use(command, use, command->first_tick + i, VIEW_CERTAIN);
        check_use(command, use, command->first_tick + i, VIEW_ALL);
        ot_vclock_raise(&use->storage->last_uses, command->lane, command->tick);
    }
}

/* The last command of a lane is admitted, so waiting for it can never wait for a user event. */
void ot_list_rivals(struct command *command, command_list *rivals)
{
    struct vclock *clock = &command->repaired;
    ot_order_foresee(command, clock);
    for (uint32_t i = 0; i < command->uses.count; i++) {
        const struct use *use = &command->uses.items[i];
        struct viewpoint now = {clock, &ot_seen[VIEW_ALL]};
        struct rival rival;
        while (ot_history_find_rival(use->storage->histories[VIEW_ALL], &use->region, use->writes,
                                     now, &rival)) {
            struct command *last = ot_order_last_of_lane(rival.access.lane);
            if (!(last->event || last->has_ended) || last->is_cancelled ||
                !ot_vclock_merge(clock, &last->clocks[VIEW_ALL]))
                break;
            if (ARRAY_RESERVE(*rivals, 1) && ot_borrow_event(last))
                ot_commands_add(rivals, last);
        }
    }
}
