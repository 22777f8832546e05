/* The end of the process. Queued work must finish before the exit handlers of the driver and its
 * compiler run, and these are set at any time, even by the driver's own threads. Handlers run
 * newest first, so ours is set again as exit begins: that is when a thread's own destructors run.
 */
#ifndef OT_RUNTIME_SHUTDOWN_H
#define OT_RUNTIME_SHUTDOWN_H

#include "runtime/run.h"

/* Set once our handler has begun. From then on the device's compiler may be gone. */
extern atomic_bool ot_is_exiting;

/* These go around a host function, on its thread. */
void ot_begin_host_call(struct queue *queue, uint64_t tick);
void ot_end_host_call(void);

/* For a thread that may come to call exit. */
void ot_watch_thread_for_exit(void);
/* The handler calls this first, while kernels can still be built. */
void ot_set_exit_prologue(void (*prologue)(void));

/* These go around the use of a compiler, which exit waits for. The first fails once it is too late.
 */
bool ot_begin_build(void);
void ot_end_build(void);

/* For a plan's first run, and for any during exit, with its queues locked. A driver may compile a
 * kernel again when it is first launched in some shape, so during exit that fails. */
bool ot_admit_launches(const struct plan *plan, const struct bindings *bindings);
/* For the end of a wait, in which the driver may have compiled. */
void ot_renew_exit_handler_if_due(void);

/* Awaits a fence. In an exit handler it fails instead where the fence is held back for good. */
bool ot_await_fence(const struct backend *backend, struct backend_fence *fence);
/* Whether exit has given up on some work. */
bool ot_has_abandoned_work(void);

#endif
