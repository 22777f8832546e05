/* Queues the steps of the run in progress, one by one. */
#ifndef OT_RUNTIME_STEPS_H
#define OT_RUNTIME_STEPS_H

#include "runtime/run.h"

bool ot_run_steps(const struct plan *plan, uint32_t first, uint32_t end, struct bindings *bindings);
/* A bound launch is valid until the next one. */
bool ot_bind_launch(const struct plan *plan, const struct plan_step *step,
                    const struct bindings *bindings, struct launch *bound);
bool ot_run_record(struct event *event, struct queue *queue);

#endif
