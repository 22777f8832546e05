/* Which data depends on a failure. An indexing op or a host function fails only when it runs, and
 * by then later work has been queued on its result. So each has a taint, which is pending until the
 * op is known to have succeeded or failed. What depends on two ops has the join of their taints,
 * and what depends on none has null. */
#ifndef OT_RUNTIME_TAINT_H
#define OT_RUNTIME_TAINT_H

#include "runtime/queue.h"

enum taint_state { TAINT_PENDING, TAINT_CLEAN, TAINT_FAILED };

struct taint_link {
    struct taint *join; /* holds a reference */
    struct taint_link *next;
};

/* A pending taint is never freed: its op holds it, or the taints that it joins do. */
struct taint {
    enum taint_state state;
    uint32_t references;
    /* Ops are numbered as they are queued. It depends on none outside this range, and if it is
     * dense, on all within. */
    uint64_t first_serial, last_serial;
    bool is_dense;
    struct taint *failure;    /* the op that failed; a reference, unless it is this one */
    struct taint_link *joins; /* those that wait for this one */
    struct taint *next;       /* in the list of a walk */

    /* For a join. A part is null once it is settled. */
    struct taint *parts[2];
    struct taint_link links[2];
    uint64_t walk; /* the last that came by */

    /* For an op. */
    struct queue *queue;
    uint64_t tick;
    struct origin origin;
    struct fault_page *page; /* where a kernel notes a bad index; null for a host function */
    uint32_t slot;
    char *cause; /* a host function's; null if there was no room for it */
    int64_t bad_index, axis_size;
    enum failure kind;
    bool was_cut_short; /* it stands for a run that failed while it was being queued */
    struct taint *next_unreported;
};

/* Guards every taint, taint map and fault page. It is taken after queues and storages, and is never
 * held while a queue is given work, so a host function's thread may take it. */
extern pthread_mutex_t ot_taint_lock;

/* These are called with the lock. */

/* The caller has the one reference, and must settle it. */
struct taint *ot_taint_new(struct queue *queue, uint64_t tick, struct origin origin);
/* For a run that has been queued in part, whose caller gets the error. */
struct taint *ot_taint_new_cut_short(struct origin origin, enum failure kind);
/* Adds `other` to `taint`. It gives no reference. False if memory has run out. */
bool ot_taint_join(struct taint **taint, struct taint *other);
/* `failure` is null, the op itself, or the failed op that it depends on. A failure is kept for
 * ot_report_failures. */
void ot_taint_settle(struct taint *op, struct taint *failure);
void ot_taint_release(struct taint *taint);
/* The pending ops that a taint depends on, linked by `next`. */
struct taint *ot_pending_ops(struct taint *taint);
/* Every op that is queued from now on has a greater serial. */
uint64_t ot_last_taint_serial(void);

static inline struct taint *taint_retain(struct taint *taint)
{
    if (taint)
        taint->references++;
    return taint;
}

/* Null if it is clean, and the op that failed if there is one. */
static inline struct taint *taint_now(struct taint *taint)
{
    return taint && taint->state != TAINT_PENDING ? taint->failure : taint;
}

/* These take the lock. */

/* Takes null. */
void ot_taint_drop(struct taint *taint);
/* Fails, once, if an op among the finished work has. */
bool ot_report_failures(const struct vclock *finished);
/* For the end of the process: prints the failures that no call has reported. */
void ot_print_unreported_failures(void);
/* Sets the error for a use of data that depends on the failed op. */
bool ot_refuse_tainted(struct taint *failure);

enum { FAILURE_TEXT_BYTES = 1024 };

void ot_describe_failure(const struct taint *failure, char text[FAILURE_TEXT_BYTES]);

#endif
