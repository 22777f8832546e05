/* A child of fork has no copy of the driver's threads, or of a thread that held one of our locks,
 * and would wait for them for ever. Such a child is refused at the start of every call. */
#ifndef OT_CORE_FORK_H
#define OT_CORE_FORK_H

#include <stdbool.h>

/* Set before the child has a second thread. */
extern bool ot_is_forked;

/* Called before the first call into a driver. */
void ot_fork_note_driver(void);
/* Whether this thread now has a context. */
void ot_fork_note_thread(bool uses_library);

/* Sets the error, and gives true. */
bool ot_refuse_forked(const char *op);

static inline bool fork_forbids(const char *op)
{
    return ot_is_forked && ot_refuse_forked(op);
}

#endif
