/* Makes one lane wait for another, on any device. The lanes are locked. */
#ifndef OT_RUNTIME_LANE_WAIT_H
#define OT_RUNTIME_LANE_WAIT_H

#include "runtime/lane.h"

/* Makes the device run the lane's later work after a fence of any device. It changes no clock. */
bool ot_lane_wait(struct lane *lane, struct runtime *source, struct backend_fence *fence);
/* The same, after all of `other`'s work. */
bool ot_lane_queue_after(struct lane *lane, struct lane *other, call_site site);

#endif
