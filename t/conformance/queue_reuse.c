/* Streams come and go with no synchronization, and the verdicts are those of streams that all stay.
 */
#include "conformance/support.h"

#include "runtime/queue.h"
#include "support/random.h"

enum { TASKS = 600, CELLS = 8, FEW_QUEUES = 300 };

static optrace_tensor cell(optrace_tensor t, int index)
{
    return optrace_narrow(t, 0, index, 1);
}

static int64_t races_since(struct counts before)
{
    optrace_device_synchronize();
    return counts_since(before).races;
}

static void test_unordered_writers(void)
{
    optrace_tensor t = optrace_empty(OPTRACE_F32, SHAPE(1));
    struct counts before = counts_now();
    for (int task = 0; task < TASKS; task++) {
        optrace_stream stream = optrace_new_stream();
        put_on(stream, t, (float)task);
        optrace_free_stream(stream);
    }
    expect(races_since(before) == TASKS - 1 && holds(t, TASKS - 1),
           "each of %d short-lived streams races with the one before", TASKS);
    expect(ot_queue_count < FEW_QUEUES, "and they share queues");
}

static void test_fork_and_join(bool traced)
{
    optrace_tensor t = optrace_empty(OPTRACE_F32, SHAPE(TASKS));
    struct counts before = counts_now();
    for (int task = 0; task < TASKS; task++) {
        optrace_scope scope = traced ? optrace_enter_trace("task") : optrace_enter_arena();
        optrace_stream stream = optrace_new_stream();
        optrace_event start = optrace_new_event();
        optrace_record_event(start, CURRENT);
        if (task % 2)
            optrace_wait_event(start, stream);
        else
            optrace_wait_stream(stream, CURRENT);
        put_on(stream, cell(t, task), 1);
        optrace_wait_stream(CURRENT, stream);
        optrace_exit(scope);
    }
    expect(holds(optrace_narrow(t, 0, 0, LENGTH), 1) && races_since(before) == 0 &&
               ot_queue_count < FEW_QUEUES,
           "%s: streams that fork and join have no races, and share queues",
           traced ? "traced" : "eager");
}

/* Each task perhaps waits for an earlier one's event, and writes a cell. `knows` is the transitive
 * closure of the waits, those of repairs included. */
static void test_random_tasks(uint64_t seed)
{
    static bool knows[TASKS][TASKS];
    static optrace_event ends[TASKS];
    uint64_t random = seed;
    optrace_scope arena = optrace_enter_arena();
    optrace_tensor t = optrace_empty(OPTRACE_F32, SHAPE((int64_t)CELLS * CELLS));
    int writers[CELLS * CELLS], wrong = 0, races = 0;
    for (int i = 0; i < CELLS * CELLS; i++)
        writers[i] = -1;
    for (int task = 0; task < TASKS; task++) {
        optrace_stream stream = optrace_new_stream();
        int awaited =
            task && random_bits(&random) % 4 ? (int)random_between(&random, 0, task - 1) : -1;
        int index =
            (int)(random_between(&random, 0, CELLS) * random_between(&random, 0, CELLS - 1));
        int writer = writers[index];
        if (awaited >= 0)
            optrace_wait_event(ends[awaited], stream);
        bool is_race = writer >= 0 && !(awaited >= 0 && knows[awaited][writer]);
        for (int i = 0; i < TASKS; i++)
            knows[task][i] =
                i == task || (awaited >= 0 && knows[awaited][i]) || (is_race && knows[writer][i]);
        int64_t before = optrace_counter("races");
        put_on(stream, cell(t, index), 1);
        wrong += optrace_counter("races") - before != is_race;
        races += is_race;
        writers[index] = task;
        optrace_record_event(ends[task] = optrace_new_event(), stream);
        optrace_free_stream(stream);
    }
    optrace_device_synchronize();
    optrace_exit(arena);
    expect(!wrong, "seed %d: %d races among random tasks, as by brute force", (int)seed, races);
}

int main(void)
{
    start_on_device();
    optrace_set_race_handler(ignore_race, NULL);
    optrace_scope arena = optrace_enter_arena();
    test_unordered_writers();
    test_fork_and_join(false);
    test_fork_and_join(true);
    for (uint64_t seed = 1; seed <= 3; seed++)
        test_random_tasks(seed);
    optrace_exit(arena);
    return tap_done();
}
