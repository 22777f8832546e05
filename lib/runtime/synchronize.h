/* The calls by which the host sees work finish. They are called without the lock. */
#ifndef OT_RUNTIME_SYNCHRONIZE_H
#define OT_RUNTIME_SYNCHRONIZE_H

#include "runtime/run.h"

/* These give whether the work has finished. Unless `blocks`, they only ask. */
bool ot_await_stream(struct stream *stream, bool blocks);
bool ot_await_event(struct event *event, bool blocks);
bool ot_await_device(void);

bool ot_elapsed_ms(struct event *start, struct event *end, double *ms);

struct read_request {
    struct storage *storage;
    int64_t offset, bytes;
    struct stream *stream;
    optrace_race_policy policy;
    struct origin origin;
};

bool ot_read_storage(const struct read_request *request, void *host);

#endif
