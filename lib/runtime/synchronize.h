/* The calls by which the host sees work finish. No lock is held while it waits. */
#ifndef OT_RUNTIME_SYNCHRONIZE_H
#define OT_RUNTIME_SYNCHRONIZE_H

#include "runtime/lone_access.h"

/* These give whether the work has finished. Unless `blocks`, they only ask. */
bool ot_await_stream(struct stream *stream, bool blocks);
bool ot_await_event(struct event *event, bool blocks);
bool ot_await_lane(struct lane *lane);
/* Waits for every lane of every device. */
bool ot_await_device(void);
/* These wait for a device, a lane or a block's uses, but the program has seen nothing finish. */
bool ot_drain(const struct runtime *runtime);
bool ot_drain_lane(struct lane *lane);
bool ot_block_await(const struct block *block);
/* The same for the commands that a lane has been given, which in mid-run are not all its ticks. */
bool ot_await_queued(struct lane *lane);

bool ot_elapsed_ms(struct event *start, struct event *end, double *ms);

/* Reads all from the region's first byte to its last. */
bool ot_read_storage(const struct lone_access *request, void *host);

#endif
