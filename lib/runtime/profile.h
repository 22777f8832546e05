/* OPTRACE_TIMELINE: times each command on the device, and notes each wait.
 * Unless it says otherwise, a function is called with its queue locked, while ot_profiling. */
#ifndef OT_RUNTIME_PROFILE_H
#define OT_RUNTIME_PROFILE_H

#include "runtime/stream.h"
#include "timeline/timeline.h"

extern atomic_bool ot_profiling;

/* These two need no queue. The timeline is written at exit, if not before.
 * The path must last until then. Finishing waits for the device, and tells whether the file is
 * good. */
bool ot_profile_start(const char *path);
bool ot_profile_finish(void);

/* They go around the call that queues one command. */
bool ot_profile_before(struct queue *queue);
bool ot_profile_after(struct queue *queue, const char *name, const char *category,
                      struct origin origin);

timeline_mark ot_profile_end_of(struct queue *queue);
void ot_profile_wait(struct queue *queue, timeline_mark awaited, call_site site);

#endif
