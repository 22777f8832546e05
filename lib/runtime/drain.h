/* The library's own waits for a device, a queue or a block's uses. The program has seen nothing
 * finish by them, so they change no verdict. */
#ifndef OT_RUNTIME_DRAIN_H
#define OT_RUNTIME_DRAIN_H

#include "runtime/allocator.h"

bool ot_drain(const struct runtime *runtime);
bool ot_drain_queue(struct queue *queue);
bool ot_block_await(const struct block *block);
/* The same for the commands that a queue has been given, which in mid-run are not all its ticks. */
bool ot_await_queued(struct queue *queue);

#endif
