/* Replays a plan's spans as graphs, on a back end that has them. */
#ifndef OT_RUNTIME_REPLAY_H
#define OT_RUNTIME_REPLAY_H

#include "runtime/run.h"

/* Leaves the plan's replay null if it has no span. */
bool ot_replay_prepare(struct plan *plan, struct runtime *runtime);
void ot_replay_release(struct plan *plan);
/* Runs all the steps of a plan that has a replay. */
bool ot_replay_steps(const struct plan *plan, struct bindings *bindings);

#endif
