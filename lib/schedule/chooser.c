#include "schedule/chooser.h"

#include "core/hash_table.h"
#include "core/settings.h"

/* With more work than groups, each group loops. */
enum { GPU_MAX_GROUPS = 1 << 15 };

int ot_choose_power(struct chooser *chooser, int best, int low, int high)
{
    if (!chooser->random)
        return best;
    chooser->random = chooser->random * UINT64_C(6364136223846793005) | 1;
    unsigned choices = (unsigned)__builtin_ctz((unsigned)(high / low)) + 1;
    return low << (chooser->random >> 40) % choices;
}

struct chooser ot_start_choosing(const struct nest *nest, struct schedule *schedule)
{
    struct chooser chooser = {.nest = nest, .schedule = schedule, .shape = nest->target->shape};
    if (ot_settings()->draws_schedules) {
        uint64_t work[] = {(uint64_t)size_hint(nest->elements), (uint64_t)nest->cost};
        chooser.random = XXH3_64bits_withSeed(work, sizeof work, ot_settings()->schedule_seed) | 1;
        for (unsigned shape = LOOP_NARROW; shape <= LOOP_CACHED; shape *= 2)
            chooser.shape |= ot_choose_power(&chooser, 1, 1, 4) == 4 ? shape : 0;
    }
    return chooser;
}

struct scheduled_loop *ot_place_loop(struct chooser *chooser, int axis, int64_t tile)
{
    struct scheduled_loop *loop = &chooser->schedule->loops[chooser->placed++];
    *loop = (struct scheduled_loop){.axis = axis, .tile = size_of(tile), .threads = 1};
    return loop;
}

void ot_place_loops(struct chooser *chooser, uint32_t axes)
{
    for (int axis = chooser->nest->rank - 1; axis >= 0; axis--)
        if (axes >> axis & 1)
            ot_place_loop(chooser, axis, !nest_reduces_axis(chooser->nest, axis));
}

struct size ot_count_tasks(const struct chooser *chooser)
{
    struct size tasks = size_of(1);
    for (int level = 0; level < chooser->placed; level++)
        tasks = size_mul(tasks, tiles_of(chooser->nest, &chooser->schedule->loops[level]));
    return tasks;
}

void ot_share_cpu_tasks(struct chooser *chooser, double cost)
{
    int64_t units = chooser->nest->target->compute_units;
    double worthwhile = cost / CPU_SHARE_COST;
    int64_t groups = worthwhile < 32.0 * (double)units ? (int64_t)worthwhile : 32 * units;
    groups = max_i64(groups, has_shape(chooser, LOOP_LARGE) ? 3 : 1);
    /* As many for each thread. */
    if (groups > units)
        groups -= groups % units;
    chooser->schedule->group_size = 1;
    struct size elements = chooser->nest->elements, shares = size_of(groups);
    /* The same rule again, for the sizes of each call. */
    if (!size_is_constant(elements) && worthwhile >= 2) {
        struct size wanted = size_ceil_div(
            elements, size_of(1 + (int64_t)((double)size_hint(elements) / worthwhile)));
        struct size even = size_mul(size_floor_div(wanted, size_of(units)), size_of(units));
        shares = size_max(size_min(wanted, size_of(units)), size_min(even, size_of(32 * units)));
    }
    chooser->schedule->tasks_per_group = size_ceil_div(chooser->schedule->tasks, shares);
    chooser->schedule->is_small = groups == 1;
}

void ot_share_gpu_tasks(struct chooser *chooser, int teams)
{
    int64_t groups = ot_choose_power(chooser, GPU_MAX_GROUPS, 1, 64);
    struct size rounds = size_ceil_div(chooser->schedule->tasks, size_of(teams * groups));
    chooser->schedule->group_size = GPU_GROUP_SIZE;
    chooser->schedule->tasks_per_group = size_mul(rounds, size_of(teams));
}

void ot_share_tasks(struct chooser *chooser, struct size tasks, int team, double cost)
{
    struct schedule *schedule = chooser->schedule;
    bool on_cpu = chooser->nest->target->loops == LOOPS_CPU;
    schedule->tasks = tasks;
    schedule->loops[0].threads = on_cpu ? 1 : team;
    if (on_cpu) {
        ot_share_cpu_tasks(chooser, cost);
    } else {
        ot_share_gpu_tasks(chooser, GPU_GROUP_SIZE / team);
        schedule->is_small = size_hint(chooser->nest->elements) <= GPU_SMALL_ELEMENTS;
    }
}

bool ot_has_whole_vectors(const struct chooser *chooser)
{
    const struct nest *nest = chooser->nest;
    const struct schedule *schedule = chooser->schedule;
    bool is_fixed = nest->graph->traced &&
                    (!nest->graph->sizes || nest_size_is_literal(nest, schedule->vector_axis));
    return schedule->lanes == 1 ||
           (is_fixed && size_is_multiple(nest->sizes[schedule->vector_axis], schedule->lanes));
}
