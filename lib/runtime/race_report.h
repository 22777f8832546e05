/* Tells the user of races: on stderr or through a handler, and in a JSON file. */
#ifndef OT_RUNTIME_RACE_REPORT_H
#define OT_RUNTIME_RACE_REPORT_H

#include "core/indices.h"
#include "order/region.h"
#include "runtime/stream.h"

struct race_party {
    struct origin origin;
    char stream[STREAM_NAME_BYTES];
    bool writes;
};

/* It points at nothing, so it can be delivered after the run's locks are dropped. */
struct race {
    struct race_party earlier, later;
    char tensor[128]; /* empty if it has no name */
    struct compact_shape shape;
    struct shared_bytes shared;
    optrace_race_policy policy;
    bool is_on_host;  /* the later access is the host's own */
    bool is_doubtful; /* the earlier access stands for several, so it may be no race */
};

struct race_list {
    ARRAY(struct race) list;
};

/* Empties the list. It fails if a race in it is under the policy `error`. */
bool ot_deliver_races(struct race_list *races);
void ot_set_race_handler(optrace_race_handler *handler, void *user);
/* Writes an empty log, so that one from an earlier run is not taken for this run's. */
void ot_start_race_log(void);

#endif
