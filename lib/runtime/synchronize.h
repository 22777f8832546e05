/* The calls by which the host sees work finish. No lock is held while it waits. */
#ifndef OT_RUNTIME_SYNCHRONIZE_H
#define OT_RUNTIME_SYNCHRONIZE_H

#include "runtime/run.h"

/* These give whether the work has finished. Unless `blocks`, they only ask. */
bool ot_await_stream(struct stream *stream, bool blocks);
bool ot_await_event(struct event *event, bool blocks);
/* Waits for every lane of every device. */
bool ot_await_device(void);
/* Waits for one device, but the program has seen nothing finish. */
bool ot_drain(const struct runtime *runtime);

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
