/* A driver cannot wait for another context's fence. So a gate holds the waiting lane back, and a
 * thread of that lane's own opens it once the fence is reached. The caller never waits. */
#ifndef OT_RUNTIME_BRIDGE_H
#define OT_RUNTIME_BRIDGE_H

#include "runtime/lane.h"

/* Called with the lane locked. */
bool ot_bridge_wait(struct lane *lane, struct runtime *source, struct backend_fence *fence);
/* Fails, once, if one of those threads has found that a device failed. */
bool ot_check_bridges(void);

#endif
