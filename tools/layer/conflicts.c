/* Checks a command's accesses against the history of each storage. */
#include "command.h"

/* A history keeps a site, an op and a stream for its caller. The stream holds the rest. */
enum { ASSUMPTION_BITS = 3, CALL_BITS = 6 };

static struct access access_of(const struct command *command, const struct use *use)
{
    uint32_t packed = command->queue->number << CALL_BITS | command->call;
    return (struct access){.tick = command->tick,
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

/* Reports the latest rival of each lane. */
static void report_rivals(const struct command *command, const struct use *use,
                          const struct history *history)
{
    static struct vclock reported;
    struct viewpoint now = {&command->clock, &ot_seen};
    struct rival rival;
    while (ot_history_find_rival(history, &use->region, use->writes, now, &rival)) {
        struct access access = access_of(command, use);
        struct conflict conflict = {
            .earlier = party_of(&rival.access),
            .later = party_of(&access),
            .storage = use->storage,
            .earlier_region = &rival.region,
            .later_region = &use->region,
            .serial = command->serial,
            .is_repaired = rival.access.tick <= vclock_get(&command->repaired, rival.access.lane)};
        if (rival.approximate)
            conflict.earlier.assumption = ASSUMES_FOLDED;
        ot_report_conflict(&conflict);
        if (!ot_vclock_copy(&reported, now.stream) ||
            !ot_vclock_raise(&reported, rival.access.lane, rival.access.tick))
            return;
        now.stream = &reported;
    }
}

void ot_check_uses(struct command *command)
{
    for (uint32_t i = 0; i < command->uses.count; i++) {
        struct use *use = &command->uses.items[i];
        struct storage *storage = use->storage;
        if (ot_layer.has_doubt && use->assumption == ASSUMES_NOTHING)
            use->assumption = ASSUMES_NO_ORDER;
        report_rivals(command, use, storage->certain);
        report_rivals(command, use, storage->assumed);
        struct access access = access_of(command, use);
        ot_history_add(use->assumption == ASSUMES_NOTHING ? &storage->certain : &storage->assumed,
                       &use->region, &access, (struct viewpoint){&command->clock, &ot_seen});
        ot_vclock_raise(&storage->last_uses, command->lane, command->tick);
    }
}

/* The last command of a lane is admitted, so waiting for it can never wait for a user event. */
void ot_list_rivals(struct command *command, command_list *rivals)
{
    struct vclock *clock = &command->repaired;
    ot_order_foresee(command, clock);
    for (uint32_t i = 0; i < command->uses.count; i++) {
        const struct use *use = &command->uses.items[i];
        struct viewpoint now = {clock, &ot_seen};
        struct rival rival;
        while (
            ot_history_find_rival(use->storage->certain, &use->region, use->writes, now, &rival) ||
            ot_history_find_rival(use->storage->assumed, &use->region, use->writes, now, &rival)) {
            struct command *last = ot_order_last_of_lane(rival.access.lane);
            if (!last->event || last->is_cancelled || !ot_vclock_merge(clock, &last->clock))
                break;
            ot_commands_add(rivals, last);
        }
    }
}
