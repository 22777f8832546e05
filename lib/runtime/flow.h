/* Carries taints through a run, from what its plan reads to what it writes, and keeps tainted data
 * from the program. */
#ifndef OT_RUNTIME_FLOW_H
#define OT_RUNTIME_FLOW_H

#include "runtime/run.h"
#include "runtime/taint_map.h"

/* A watched op in the run that is under way. */
struct watched_run {
    struct taint *operands; /* holds a reference */
    struct taint *own;      /* a host function's, until its job takes it */
    int32_t slot;           /* an indexing op's */
};

/* Part of a thread's workspace. */
struct flow_run {
    bool is_open;
    uint64_t last_earlier_serial;
    ARRAY(struct watched_run) watched;
    ARRAY(struct taint *) values;
    ARRAY(taint_map_ref) temporaries;
    struct taint_list replaced;
    ARRAY(uint32_t) replaced_in; /* a view for each of those */
};

static inline bool flow_may_matter(const struct plan *plan)
{
    return plan->flow.watched.count ||
           atomic_load_explicit(&ot_taint_map_count, memory_order_relaxed);
}

/* The three parts of a run, all with its queues locked. The second comes just before the clocks
 * move, with the storages latched. */
bool ot_prepare_flow(const struct plan *plan, const struct bindings *bindings);
bool ot_follow_flow(const struct plan *plan, const struct bindings *bindings);
void ot_end_flow(const struct plan *plan, const struct bindings *bindings, bool all_is_queued);
/* For a run whose steps are queued up to `failed_step`. Taints what they leave half written. */
void ot_taint_unfinished(const struct plan *plan, const struct bindings *bindings,
                         uint32_t failed_step);
/* The same for a call that writes a region in several runs, and has failed after the first. */
void ot_taint_half_written(struct storage *storage, const struct region *region,
                           struct origin origin);

/* Null if the call is not watched. */
struct watched_run *ot_watched_call(const struct plan *plan, uint32_t call);

/* Gives a reference to the taint of a region, or null. False if memory has run out. */
bool ot_taint_of(struct storage *storage, const struct region *region, struct taint **taint);
/* Fails if the data depends on a failure. The work that has made it must have finished. */
bool ot_check_taint(struct taint *taint);
/* The same, for work that is put on the queue. It waits for that only if the taint is pending. */
bool ot_await_taint(struct queue *queue, struct taint *taint, uint64_t last_complete);
/* For the host's own write to a host tensor. What depended on a failure becomes NaN. */
bool ot_heal_on_host(struct storage *storage, const struct region *region);
void ot_forget_taints(struct storage *storage);

#endif
