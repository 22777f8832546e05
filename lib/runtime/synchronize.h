/* The calls by which the host sees work finish. No lock is held while it waits. */
#ifndef OT_RUNTIME_SYNCHRONIZE_H
#define OT_RUNTIME_SYNCHRONIZE_H

#include "runtime/milestone.h"
#include "runtime/stream.h"

/* These give whether the work has finished. Unless `blocks`, they only ask. */
bool ot_await_stream(struct stream *stream, bool blocks);
bool ot_await_event(struct event *event, bool blocks);
bool ot_await_milestone(struct milestone milestone, bool blocks); /* it takes the milestone */
bool ot_await_queue(struct queue *queue);
/* Waits for every queue of every device. */
bool ot_await_device(void);

bool ot_elapsed_ms(struct event *start, struct event *end, double *ms);

#endif
