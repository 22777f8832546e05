/* The program's own contexts, queues and events as ours, and our queues as the program's. */
#ifndef OT_RUNTIME_FOREIGN_H
#define OT_RUNTIME_FOREIGN_H

#include "runtime/stream.h"

/* Completes the object, and gives the open device that it lives on: `preferred` if that will do. */
struct runtime *ot_runtime_of_native(const struct backend *backend, struct native_object *object,
                                     struct runtime *preferred);

/* These give a reference. A queue that is a stream already gives that, and `is_new` is false. */
struct stream *ot_wrap_queue(struct runtime *runtime, void *native, bool *is_new);
struct event *ot_wrap_event(struct runtime *runtime, void *native);

/* Gives the driver's queue. The program may use it until the stream is freed. */
void *ot_share_queue(struct stream *stream);

#endif
