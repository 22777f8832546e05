#include "runtime/run.h"

#include "core/patience.h"
#include "core/settings.h"
#include "runtime/profile.h"
#include "runtime/recovery.h"
#include "runtime/replay.h"
#include "runtime/shutdown.h"
#include "runtime/steps.h"

enum { PROBE_INTERVAL = 64 };

static bool run_and_submit(const struct plan *plan, struct bindings *bindings)
{
    if (!atomic_load_explicit(&plan->has_run, memory_order_relaxed) || ot_is_exiting) {
        if (!ot_admit_launches(plan, bindings))
            return false;
        ((struct plan *)plan)->has_run = true;
    }
    /* A graph's launches could not be shaken or timed one by one. */
    bool replays = plan->replay && !ot_settings()->shake && !ot_profiling;
    if (replays ? !ot_replay_steps(plan, bindings)
                : !ot_run_steps(plan, 0, plan->steps.count, bindings))
        return false;
    for (uint32_t i = 0; i < bindings->streams.count; i++) {
        struct queue *queue = queue_of(bindings, i);
        if (!queue->runtime->backend->submit(queue->backend_queue))
            return false;
        /* The probes let exit tell a long queue from one that the program holds back. */
        if (queue_tick(queue) % PROBE_INTERVAL == 0 && ot_outside_holds)
            ot_queue_has_finished(queue, queue_tick(queue), true);
    }
    return true;
}

bool ot_run_bound(const struct plan *plan, struct bindings *bindings)
{
    struct race_list races = {0};
    bool ok = ot_settle_failed_runs() && ot_begin_run(plan, bindings, &races);
    if (ok) {
        ok = run_and_submit(plan, bindings);
        ot_end_run(plan, bindings, ok);
    }
    if (!ok && ot_failed())
        ot_note_failed_run();
    return (!races.list.items || ot_deliver_races(&races)) && ok;
}
