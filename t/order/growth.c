/* How many accesses a history holds in long programs, and that its verdicts survive pruning. */
#include "order/history.h"
#include "support/tap.h"
#include "views.h"

enum { QUEUES = 16, OBSERVER = QUEUES, SIDE = 48, TILES = SIDE * SIDE };

struct world {
    struct history *history;
    struct vclock clocks[QUEUES + 1], seen;
    call_site site;
    uint32_t epoch, largest;
    int races;
};

static bool find(const struct world *world, uint32_t queue, struct region region, bool writes,
                 struct conflict *conflict)
{
    struct viewpoint now = {&world->clocks[queue], &world->seen};
    return ot_history_find_conflict(world->history, &region, writes, now, conflict);
}

static void touch(struct world *world, uint32_t queue, struct region region, bool writes)
{
    struct vclock *clock = &world->clocks[queue];
    struct access access = {.tick = vclock_get(clock, queue) + 1,
                            .site = world->site,
                            .queue = queue,
                            .writes = writes,
                            .epoch = world->epoch};
    ot_vclock_raise(clock, queue, access.tick);
    struct conflict conflict;
    world->races += find(world, queue, region, writes, &conflict);
    ot_history_add(&world->history, &region, &access, (struct viewpoint){clock, &world->seen});
    if (ot_history_size(world->history) > world->largest)
        world->largest = ot_history_size(world->history);
}

static void learn_all(struct vclock *clock, const struct world *world)
{
    for (int queue = 0; queue < QUEUES; queue++)
        ot_vclock_merge(clock, &world->clocks[queue]);
}

static void barrier(struct world *world)
{
    for (int queue = 0; queue < QUEUES; queue++)
        learn_all(&world->clocks[queue], world);
}

static void end_world(struct world *world)
{
    ot_history_free(world->history);
    for (size_t i = 0; i < COUNT_OF(world->clocks); i++)
        ot_vclock_release(&world->clocks[i]);
    ot_vclock_release(&world->seen);
}

static struct region range(int64_t first, int64_t count)
{
    return view_region(&(struct view){4, first, 1, {count}, {1}});
}

static struct region range_tile(int64_t i)
{
    return range(16 * i, 16);
}

static struct region square_tile(int64_t i)
{
    int64_t row = INT64_C(4) * SIDE;
    return view_region(&(struct view){4, i / SIDE * 4 * row + i % SIDE * 4, 2, {4, 4}, {row, 1}});
}

static struct region column_tile(int64_t i)
{
    return view_region(&(struct view){4, i, 1, {16}, {TILES}});
}

static struct region comb_tile(int64_t i)
{
    int64_t offset = i / SIDE * 4 * SIDE + i % SIDE;
    return view_region(&(struct view){4, offset, 2, {4, 4}, {INT64_C(4) * TILES, SIDE}});
}

static void write_tiles(struct world *world, struct region (*tile)(int64_t), int64_t turn)
{
    for (int64_t i = 0; i < TILES; i++)
        touch(world, (uint32_t)((i + turn) % QUEUES), tile(i * 1009 % TILES), true);
}

static void test_tiles(struct region (*tile)(int64_t), const char *kind)
{
    struct world world = {0};
    struct region whole = range(0, INT64_C(16) * TILES);
    for (int round = 0; round < 3; round++)
        write_tiles(&world, tile, 0);
    tap_ok(!world.races && world.largest == TILES, "%s: a queue's new write replaces its old",
           kind);
    for (int turn = 1; turn < 4; turn++) {
        barrier(&world);
        touch(&world, 0, whole, false);
        barrier(&world);
        write_tiles(&world, tile, turn);
    }
    tap_ok(!world.races && world.largest == TILES + 1, "%s: so does one after a wait", kind);

    int right = 0;
    for (int64_t i = 0; i < TILES; i++) {
        struct conflict conflict;
        right += find(&world, OBSERVER, tile(i * 1009 % TILES), false, &conflict) &&
                 conflict.access.queue == (i + 3) % QUEUES;
    }
    tap_ok(right == TILES, "%s: each tile still races with its writer", kind);
    barrier(&world);
    touch(&world, 5, whole, true);
    tap_ok(ot_history_size(world.history) == 1, "%s: a write of the whole replaces all", kind);
    end_world(&world);
}

static void test_seen(void)
{
    struct world world = {0};
    for (int64_t i = 1; i <= 20000; i++) {
        touch(&world, (uint32_t)(i % QUEUES), range_tile(i), true);
        if (i % 100 == 0)
            learn_all(&world.seen, &world);
    }
    tap_equal(world.largest, 100, "what the host has seen finish is dropped");
    end_world(&world);
}

static void test_shared_reads(void)
{
    struct world world = {0};
    for (int64_t i = 0; i < 20000; i++)
        touch(&world, (uint32_t)(i % QUEUES), column_tile(0), false);
    tap_equal(world.largest, QUEUES, "unordered readers of one region hold one access each");
    end_world(&world);
}

static void test_random_windows(void)
{
    enum { ELEMENTS = 3000 };
    static uint64_t last_read[ELEMENTS];
    struct world world = {0};
    uint64_t seed = 1;
    for (uint64_t tick = 1; tick <= 50000; tick++) {
        int64_t first = random_between(&seed, 0, ELEMENTS - 200);
        touch(&world, 0, range(first, 200), false);
        for (int64_t i = first; i < first + 200; i++)
            last_read[i] = tick;
    }
    tap_ok(world.largest <= 256, "windows that later ones cover between them are dropped");
    int wrong = 0;
    for (int64_t i = 0; i < ELEMENTS; i++) {
        struct conflict conflict;
        bool found = find(&world, OBSERVER, range(i, 1), true, &conflict);
        wrong += (found ? conflict.access.tick : 0) != last_read[i];
    }
    tap_equal(wrong, 0, "and each element still races with its last read");
    end_world(&world);
}

static void test_epochs(void)
{
    struct world world = {0};
    for (int64_t i = 0; i < 30000; i++) {
        world.epoch = i < 10000 ? 1 : 2;
        touch(&world, 0, range(i, 8), false);
    }
    tap_ok(world.largest <= 256, "a sliding window is joined up within an epoch");
    struct conflict conflict;
    ot_vclock_raise(&world.clocks[OBSERVER], 0, 10000);
    tap_ok(!find(&world, OBSERVER, range(0, 10000), true, &conflict) &&
               find(&world, OBSERVER, range(10000, 1), true, &conflict) && !conflict.approximate,
           "but not across the end of one");
    end_world(&world);
}

/* Read i is of element i * step, at tick i + 1. */
static void test_past_the_limit(int64_t step, const char *kind)
{
    const int64_t reads = INT64_C(4) * HISTORY_EXACT_ENTRIES;
    struct world world = {0};
    for (int64_t i = 0; i < reads; i++)
        touch(&world, 0, range(i * step, 1), false);
    tap_ok(world.largest <= 2 * HISTORY_EXACT_ENTRIES, "%s: the history is bounded", kind);

    int lost = 0;
    int recent_inexact = 0;
    for (int64_t i = 0; i < reads; i += 37) {
        struct conflict conflict = {0};
        ot_vclock_raise(&world.clocks[OBSERVER], 0, (uint64_t)i);
        lost += !find(&world, OBSERVER, range(i * step, 1), true, &conflict) ||
                (!conflict.approximate && conflict.access.tick != (uint64_t)i + 1);
        recent_inexact += conflict.approximate && i >= reads - HISTORY_EXACT_ENTRIES / 2;
    }
    tap_ok(!lost, "%s: no race is lost, and an inexact conflict says so", kind);
    tap_ok(!recent_inexact, "%s: recent accesses stay exact", kind);
    end_world(&world);
}

static void test_distinct_sites(void)
{
    const int64_t reads = INT64_C(2) * HISTORY_EXACT_ENTRIES + 1;
    struct world world = {0};
    for (int64_t i = 0; i < reads; i++) {
        world.site = text_site((int)i);
        touch(&world, 0, range(i, 1), false);
    }
    tap_equal(ot_history_size(world.history), reads, "lines of a text program are never folded");
    end_world(&world);
}

int main(void)
{
    test_tiles(range_tile, "ranges");
    test_tiles(square_tile, "squares");
    test_tiles(column_tile, "columns");
    test_tiles(comb_tile, "combs");
    test_seen();
    test_shared_reads();
    test_random_windows();
    test_epochs();
    test_past_the_limit(1, "endless adjacent reads");
    test_past_the_limit(3, "endless scattered reads");
    test_distinct_sites();
    return tap_done();
}
