/* An access that no plan makes: a read, or the program's own use of a view that it takes out. */
#ifndef OT_RUNTIME_LONE_ACCESS_H
#define OT_RUNTIME_LONE_ACCESS_H

#include "runtime/run.h"

struct lone_access {
    struct storage *storage;
    struct region region;
    bool writes;
    struct stream *stream;
    optrace_race_policy policy;
    struct origin origin;
};

/* A plan with that access and no step, which gives it its race check and its memory. */
struct lone_plan {
    struct plan plan;
    struct bindings bindings;

    struct lone_access request;
    struct outline_entry outline[2];
    struct outline_access access;
    struct plan_buffer buffer;
    struct buffer_use use;
    struct bound_storage bound;
};

/* The plan points into itself. */
void ot_plan_lone_access(struct lone_plan *lone, const struct lone_access *request);

/* Orders the access on its stream, for work that the program will queue there. It fails if the
 * data depends on a failure, and waits where that is not yet known. */
bool ot_lend_to_stream(const struct lone_access *request);
/* Makes host memory safe for the host to use now. That use comes after the work of the streams that
 * it follows, a list that ends with null, and after what the process has seen finish.
 * A read fails if the data depends on a failure. */
bool ot_lend_to_host(const struct lone_access *request, struct stream *const *followed);

#endif
