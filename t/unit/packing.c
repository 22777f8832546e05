/* The packing of lifetimes into buffers, against brute force: nothing that may be live together
 * shares a byte, and the buffers take little more than the most that is live at once. */
#include "passes/lifetime.h"

#include "support/random.h"
#include "support/tap.h"

#include <math.h>

enum { STREAMS = 3, MAX_LAUNCHES = 3000, SEEDS = 200 };

enum shape { CHAIN, TRAINING, SCATTERED };

struct world {
    uint32_t count;
    struct lifetime lifetimes[MAX_LAUNCHES];
    /* Launch i starts lifetime i. A stream's ticks are the numbers of its launches, plus 1. */
    uint64_t known[MAX_LAUNCHES][STREAMS];
    struct vclock clocks[MAX_LAUNCHES];
    uint32_t stream_of[MAX_LAUNCHES], line_of[MAX_LAUNCHES];
};

static struct world world;
static const struct target device = {.largest_buffer = INT64_MAX};

static bool is_before(uint32_t a, uint32_t b)
{
    return a < b && world.known[b][world.stream_of[a]] > a;
}

static void make_launches(uint64_t *seed, uint32_t count, int streams)
{
    uint64_t known[STREAMS][STREAMS] = {{0}};
    world.count = count;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t stream = world.stream_of[i] = (uint32_t)random_between(seed, 0, streams - 1);
        const uint64_t *awaited = known[random_between(seed, 0, streams - 1)];
        for (int other = 0; other < STREAMS; other++) {
            if (awaited[other] > known[stream][other])
                known[stream][other] = awaited[other];
            world.known[i][other] = known[stream][other];
        }
        known[stream][stream] = i + 1;
        world.line_of[i] = i ? world.line_of[i - 1] + !is_before(i - 1, i) : 0;
        world.clocks[i] = (struct vclock){{world.known[i], STREAMS, STREAMS}};
    }
}

/* A training step keeps each activation of its first half until the mirrored launch of its second.
 */
static uint32_t last_launch_of(uint64_t *seed, enum shape shape, uint32_t launch)
{
    uint32_t last = launch + (uint32_t)random_between(seed, 1, shape == SCATTERED ? 12 : 2);
    if (shape == TRAINING && launch < world.count / 2 && launch % 2)
        last = world.count - launch;
    return last < world.count ? last : world.count - 1;
}

static void make_world(uint64_t seed, enum shape shape, uint32_t count, int streams,
                       bool has_result)
{
    make_launches(&seed, count, streams);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t last = last_launch_of(&seed, shape, i);
        struct moment start = {world.stream_of[i], i + 1}, end = {world.stream_of[last], last + 1};
        bool is_result = has_result && i + 1 == count;
        world.lifetimes[i] = (struct lifetime){
            .bytes = (INT64_C(1) << 20) * (1 << random_between(&seed, 0, 3)) *
                     random_between(&seed, 2, 3),
            .device = &device,
            .is_result = is_result,
            .never_ends = is_result,
            .first_launch = i,
            .last_launch = last,
            .line = world.line_of[i] == world.line_of[last] ? world.line_of[i] : NO_INDEX,
            .start = start,
            .before_start = &world.clocks[i],
            .is_shared = last > i && !is_before(i, last),
            .end_count = start.stream == end.stream ? 1 : 2,
            .ends = {end, start}};
    }
}

/* Each is accessed by its first and its last launch. */
static bool is_safe_pair(const struct lifetime *a, const struct lifetime *b)
{
    bool is_ordered = true, never_meet = true;
    for (int k = 0; k < 4; k++) {
        uint32_t earlier = k & 1 ? a->first_launch : a->last_launch;
        uint32_t later = k & 2 ? b->first_launch : b->last_launch;
        is_ordered &= is_before(earlier, later);
        never_meet &= earlier == later || is_before(earlier, later) || is_before(later, earlier);
    }
    bool is_apart = a->offset + a->bytes <= b->offset || b->offset + b->bytes <= a->offset;
    if (b->is_result && a->offset + a->bytes > b->bytes)
        return false;
    return is_ordered || (never_meet && is_apart);
}

static bool is_safe(void)
{
    for (uint32_t j = 0; j < world.count; j++) {
        const struct lifetime *b = &world.lifetimes[j];
        if (b->offset % PACKING_ALIGNMENT || (b->is_result && b->offset))
            return false;
        for (uint32_t i = 0; i < j; i++)
            if (world.lifetimes[i].buffer == b->buffer && !is_safe_pair(&world.lifetimes[i], b))
                return false;
    }
    return true;
}

/* The bytes of all buffers, over the most that is live at one launch. */
static double overhead(void)
{
    static int64_t sizes[MAX_LAUNCHES], live[MAX_LAUNCHES];
    for (uint32_t i = 0; i < world.count; i++)
        sizes[i] = live[i] = 0;
    for (uint32_t i = 0; i < world.count; i++) {
        const struct lifetime *lifetime = &world.lifetimes[i];
        if (sizes[lifetime->buffer] < lifetime->offset + lifetime->bytes)
            sizes[lifetime->buffer] = lifetime->offset + lifetime->bytes;
        for (uint32_t at = i; at <= lifetime->last_launch; at++)
            live[at] += lifetime->bytes;
    }
    int64_t total = 0, most = 0;
    for (uint32_t i = 0; i < world.count; i++) {
        total += sizes[i];
        most = live[i] > most ? live[i] : most;
    }
    return (double)total / (double)most;
}

static bool packs_safely(uint64_t seed, enum shape shape, uint32_t count, int streams,
                         bool has_result)
{
    make_world(seed, shape, count, streams, has_result);
    return ot_pack_lifetimes(world.lifetimes, world.count) && is_safe();
}

/* A result's buffer has just its size, and that can make 1.1 impossible. */
static void test_overhead(enum shape shape, const char *name, bool has_result)
{
    bool safe = true;
    double sum = 0, worst = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        safe &= packs_safely(seed, shape, 10 + (uint32_t)seed / 2, 1, has_result);
        sum += overhead();
        worst = fmax(worst, overhead());
    }
    tap_ok(safe && (has_result ? sum / SEEDS : worst) <= 1.1,
           "%s%s take %.3f times the most that is live, and %.3f at worst", name,
           has_result ? " with a result" : "", sum / SEEDS, worst);
}

static void test_shape(enum shape shape, const char *name)
{
    test_overhead(shape, name, false);
    test_overhead(shape, name, true);
    bool safe = packs_safely(1, shape, MAX_LAUNCHES, 1, true);
    tap_ok(safe && overhead() <= 1.1, "%s of %d launches take %.3f times", name, MAX_LAUNCHES,
           overhead());
    for (uint64_t seed = 0; seed < SEEDS; seed++)
        safe &= packs_safely(seed, shape, 10 + 2 * (uint32_t)seed, 2 + (int)(seed % 2), true);
    tap_ok(safe, "%s on several streams share only what their order allows", name);
}

int main(void)
{
    test_shape(CHAIN, "chains");
    test_shape(TRAINING, "training steps");
    test_shape(SCATTERED, "scattered lifetimes");
    return tap_done();
}
