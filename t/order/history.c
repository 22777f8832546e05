/* Random programs against a list of every access, ordered by a transitive closure. */
#include "order/history.h"
#include "support/tap.h"
#include "views.h"

#ifndef PROGRAMS
#define PROGRAMS 12
#endif

enum { ACCESSES = 1536, FEW_QUEUES = 6, MAX_QUEUES = 600, EVENTS = 3, LAYOUTS = 2 };

enum policy { LEAVE_RACES, WAIT_FOR_CONFLICT };

struct style {
    const char *name;
    int max_queues, max_rank;
    int64_t longest;                              /* of a view's axes */
    int64_t wait_rarity, sync_rarity, big_rarity; /* one step in so many */
    bool epochs; /* all from one site, so that they can be joined */
    uint32_t size_to_reach;
};

/* A point in the program, both as the library sees it and as the set of accesses before it. */
struct point {
    struct vclock clock;
    uint64_t before[ACCESSES / 64];
};

struct logged {
    struct access access;
    struct bitmap bytes;
};

struct program {
    const struct style *style;
    uint64_t seed;
    enum policy policy;
    uint32_t queue_count, count;
    struct view layouts[LAYOUTS];
    struct point queues[MAX_QUEUES], events[EVENTS], seen;
    uint32_t epochs[MAX_QUEUES];
    bool may_share_tick[MAX_QUEUES];
    struct logged log[ACCESSES];
    struct history *history;
};

struct tally {
    int wrong, races, clean;
    uint32_t largest;
};

static void learn(struct point *point, const struct point *other)
{
    ot_vclock_merge(&point->clock, &other->clock);
    for (size_t i = 0; i < COUNT_OF(point->before); i++)
        point->before[i] |= other->before[i];
}

/* Whoever takes a queue's clock can tell its earlier accesses from its later ones. */
static const struct point *take_queue(struct program *program, uint32_t queue)
{
    program->epochs[queue]++;
    program->may_share_tick[queue] = false;
    return &program->queues[queue];
}

static uint32_t random_queue(struct program *program)
{
    return (uint32_t)random_between(&program->seed, 0, program->queue_count - 1);
}

static void order_at_random(struct program *program)
{
    uint64_t *seed = &program->seed;
    struct point *event = &program->events[random_between(seed, 0, EVENTS - 1)];
    if (one_in(seed, program->style->wait_rarity)) {
        ot_vclock_release(&event->clock);
        memset(event->before, 0, sizeof event->before);
        learn(event, take_queue(program, random_queue(program)));
    }
    if (one_in(seed, program->style->wait_rarity))
        learn(&program->queues[random_queue(program)], event);
    if (one_in(seed, program->style->sync_rarity))
        learn(&program->seen, event);
}

static struct view random_view(struct program *program)
{
    uint64_t *seed = &program->seed;
    if (one_in(seed, 30))
        return random_strided(seed);
    struct view layout = program->layouts[one_in(seed, 5)];
    if (!one_in(seed, program->style->big_rarity))
        return random_part(seed, layout, program->style->longest);
    return one_in(seed, 3) ? layout : random_part(seed, layout, STORAGE_BYTES);
}

static bool races_with(const struct program *program, uint32_t index, const struct logged *next)
{
    const struct logged *earlier = &program->log[index];
    uint64_t before =
        program->queues[next->access.queue].before[index / 64] | program->seen.before[index / 64];
    return !(before >> index % 64 & 1) && (earlier->access.writes || next->access.writes) &&
           bitmaps_meet(&earlier->bytes, &next->bytes);
}

static int64_t latest_conflict(const struct program *program, const struct logged *next)
{
    for (uint32_t index = program->count; index-- > 0;)
        if (races_with(program, index, next))
            return index;
    return -1;
}

/* The `stream` of each access holds its place in the log. */
static bool is_right_conflict(const struct program *program, const struct conflict *conflict,
                              int64_t wanted, const struct logged *next)
{
    const struct logged *logged = &program->log[wanted];
    struct bitmap bytes = region_bitmap(&conflict->region);
    if (conflict->approximate)
        return false;
    if (program->style->epochs)
        return conflict->access.stream >= wanted && bitmaps_meet(&bytes, &next->bytes);
    const struct access *got = &conflict->access;
    const struct access *made = &logged->access;
    return got->stream == wanted && got->queue == made->queue && got->tick == made->tick &&
           got->site == made->site && got->op == made->op && got->writes == made->writes &&
           memcmp(&bytes, &logged->bytes, sizeof bytes) == 0;
}

static void check_conflicts(struct program *program, const struct region *region,
                            const struct logged *next, struct tally *tally)
{
    struct point *queue = &program->queues[next->access.queue];
    struct viewpoint now = {&queue->clock, &program->seen.clock};
    for (;;) {
        struct conflict conflict;
        bool found =
            ot_history_find_conflict(program->history, region, next->access.writes, now, &conflict);
        int64_t wanted = latest_conflict(program, next);
        if (found != (wanted >= 0) ||
            (found && !is_right_conflict(program, &conflict, wanted, next))) {
            tally->wrong++;
            return;
        }
        tally->races += found;
        tally->clean += !found;
        if (!found || program->policy == LEAVE_RACES)
            return;
        learn(queue, take_queue(program, conflict.access.queue));
    }
}

static void access_at_random(struct program *program, struct tally *tally)
{
    uint32_t index = program->count;
    uint32_t queue = random_queue(program);
    struct point *point = &program->queues[queue];
    bool shares_tick = program->may_share_tick[queue] && one_in(&program->seed, 3);
    bool epochs = program->style->epochs;
    struct view view = random_view(program);
    struct region region = view_region(&view);
    struct logged *next = &program->log[index];
    next->bytes = view_bitmap(&view);
    next->access = (struct access){.tick = vclock_get(&point->clock, queue) + !shares_tick,
                                   .site = epochs ? 1 : text_site((int)index),
                                   .queue = queue,
                                   .stream = index,
                                   .op = epochs ? 0 : (uint16_t)(index % 7),
                                   .writes = one_in(&program->seed, 2),
                                   .epoch = epochs ? program->epochs[queue] + 1 : 0};
    ot_vclock_raise(&point->clock, queue, next->access.tick);
    program->may_share_tick[queue] = true;

    check_conflicts(program, &region, next, tally);
    struct viewpoint now = {&point->clock, &program->seen.clock};
    tally->wrong += !ot_history_add(&program->history, &region, &next->access, now);
    point->before[index / 64] |= UINT64_C(1) << index % 64;
    program->count++;
    if (ot_history_size(program->history) > tally->largest)
        tally->largest = ot_history_size(program->history);
}

static void run_program(const struct style *style, uint64_t seed, struct tally *tally)
{
    static struct program program;
    memset(&program, 0, sizeof program);
    program.style = style;
    program.seed = seed;
    program.policy = seed % 3 ? LEAVE_RACES : WAIT_FOR_CONFLICT;
    program.queue_count = (uint32_t)random_between(&program.seed, 2, style->max_queues);
    for (int i = 0; i < LAYOUTS; i++)
        program.layouts[i] = random_layout(&program.seed, style->max_rank);
    while (program.count < ACCESSES) {
        order_at_random(&program);
        access_at_random(&program, tally);
    }
    ot_history_free(program.history);
    for (int i = 0; i < MAX_QUEUES; i++)
        ot_vclock_release(&program.queues[i].clock);
    for (int i = 0; i < EVENTS; i++)
        ot_vclock_release(&program.events[i].clock);
    ot_vclock_release(&program.seen.clock);
}

int main(void)
{
    static const struct style styles[] = {
        {"short histories", FEW_QUEUES, 3, 30, 2, 6, 2, false, 10},
        {"histories that grow and shrink", 4, 3, 6, 6, 40, 15, false, 50},
        {"many tiles", FEW_QUEUES, 3, 3, 20, 900, 200, false, 500},
        {"more queues than tracks", MAX_QUEUES, 3, 3, 2, 100, 200, false, 500},
        {"tiles with many axes", 3, 5, 2, 20, 900, 200, false, 500},
        {"windows that cover each other in turn", 2, 1, 24, 100, 9000, 9000, false, 500},
        {"windows joined within epochs", 2, 1, 12, 150, 9000, 9000, true, 500},
        {"tiles joined within epochs", 2, 2, 3, 150, 9000, 9000, true, 500},
    };
    for (size_t i = 0; i < COUNT_OF(styles); i++) {
        struct tally tally = {0};
        for (uint64_t seed = 0; seed < PROGRAMS; seed++)
            run_program(&styles[i], 1000003 * i + seed, &tally);
        tap_note("%d races, %d clean, at most %u held", tally.races, tally.clean, tally.largest);
        tap_ok(tally.wrong == 0 && tally.races > ACCESSES && tally.clean > ACCESSES &&
                   tally.largest >= styles[i].size_to_reach,
               "%s: the conflict is always the latest real one", styles[i].name);
    }
    return tap_done();
}
