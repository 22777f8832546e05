/* Holds back a host that runs ahead of a device. The queued work may itself be waiting for this
 * very thread, so such a wait gives up when nothing moves, and the caller goes on with a larger
 * limit. */
#ifndef OT_CORE_PATIENCE_H
#define OT_CORE_PATIENCE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Counts the program's ways to hold queued work back: its host functions while they run, and for
 * good its own queues, events and native calls. While there is one, a wait gives up sooner. */
extern atomic_long ot_outside_holds;

/* It starts zeroed. Zero it again after any progress. */
struct patience {
    int64_t start_ns;
    bool is_last_resort; /* giving up is an error, so it takes the longer time */
};

/* Pauses between two polls. False once the time is up. */
bool ot_keep_waiting(struct patience *patience);

/* Something that the host adds to and queued work takes from, such as bytes that wait for upload.
 */
struct backlog {
    _Atomic int64_t size;
    _Atomic int64_t granted; /* replaces the limit after a wait has given up */
};

/* Waits until the size is within the limit, or has stopped falling. */
void ot_await_backlog(struct backlog *backlog, int64_t limit);

#endif
