/* Runs a plan on the objects that a recording has bound. */
#ifndef OT_RUNTIME_RUN_H
#define OT_RUNTIME_RUN_H

#include "plan/plan.h"
#include "runtime/race_report.h"
#include "runtime/storage.h"

struct bound_storage {
    struct storage *storage;
    int64_t offset; /* of its first view, in elements */
};

/* Each list is indexed as the plan indexes it. */
struct bindings {
    ARRAY(struct bound_storage) storages;
    ARRAY(union number) scalars;
    ARRAY(struct stream *) streams;
    ARRAY(struct event *) events;
    ARRAY(void *) uploads;   /* a run takes those that it uses, and leaves null */
    const void *lent_upload; /* stands for a null one: an eager write's data, still the caller's */
    ARRAY(struct origin) calls;
};

static inline struct queue *queue_of(const struct bindings *bindings, uint32_t stream)
{
    return bindings->streams.items[stream]->queue;
}

/* For a loaded plan. The kernel cache's entry starts with the kernel. */
static inline struct backend_kernel *built_kernel(const struct plan_launch *launch)
{
    return *(struct backend_kernel * _Atomic *)launch->loaded;
}

static inline struct plan *plan_retain(struct plan *plan)
{
    atomic_fetch_add_explicit(&plan->references, 1, memory_order_relaxed);
    return plan;
}

/* Checks a loaded plan for races, runs it, and reports them. It takes the locks that it needs.
 * The bound streams are distinct, and so are the events. */
bool ot_run_bound(const struct plan *plan, struct bindings *bindings);

/* In admit.c; the first and last part of a run. Beginning gives the plan its place in the order and
 * its memory, and if it succeeds leaves its queues locked. The caller queues the work, ends the
 * run, and then delivers the races. */
bool ot_begin_run(const struct plan *plan, const struct bindings *bindings,
                  struct race_list *races);
void ot_end_run(const struct plan *plan, const struct bindings *bindings, bool all_is_queued);

/* In check.c. Compares the plan's accesses with earlier work, and queues the waits that repair
 * races. It leaves no mark of the plan itself, so a refusal loses nothing. It may also give false
 * because it wants a queue: see ot_lock_further_queue. */
bool ot_check_outline(const struct plan *plan, const struct bindings *bindings,
                      struct race_list *races);
/* Moves the clocks on, and adds the plan's accesses to the histories. */
bool ot_commit_outline(const struct plan *plan, const struct bindings *bindings);
bool ot_list_plan_races(const struct plan *plan, const struct bindings *bindings,
                        struct race_list *races);
struct race_party ot_party_of_access(const struct access *access);

#endif
