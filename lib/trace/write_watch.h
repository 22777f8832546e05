/* Notes the first call, of any thread, that writes some of a view's bytes. */
#ifndef OT_TRACE_WRITE_WATCH_H
#define OT_TRACE_WRITE_WATCH_H

#include "core/region.h"
#include "trace/tensor.h"

/* The storage's latch guards it. */
struct write_watch {
    struct storage *storage; /* null unless it is watching; its owner holds a reference */
    struct write_watch *previous, *next;
    struct region region;
    struct origin writer;
    bool is_written;
};

/* The watch starts zeroed, and must not move until it ends. A scalar needs none, and gets none. */
void ot_watch_begin(struct write_watch *watch, const struct tensor *tensor);
void ot_watch_end(struct write_watch *watch);
bool ot_watch_is_written(struct write_watch *watch, struct origin *writer);

/* For a storage that has watches. A null `view` stands for all of it. */
__attribute__((cold)) void ot_watches_see_write(const struct context *context,
                                                struct storage *storage, const struct tensor *view);

/* The `finish` of a scope that puts its subject's version back. No watch sees the writes to that
 * storage inside it. */
struct scope;
void ot_restore_version(struct context *context, struct scope *scope);

#endif
