/* The commands that run a program under the OpenCL layer. */
#ifndef TOOLS_WATCH_H
#define TOOLS_WATCH_H

#include "tool.h"

#include "check/suppression.h"
#include "layer/channel.h"

#include <sys/types.h>

#define LAYER_FILE "optrace-layer.so"

struct suppression_line {
    struct suppression rule; /* its words share the memory of its kind */
    uint32_t number;
    bool is_used;
};

struct suppressions {
    const char *path;
    struct source source;
    ARRAY(struct suppression_line) list;
};

/* In suppressions.c. Says what is wrong, if anything is. Release them even then. */
bool load_suppressions(struct suppressions *suppressions, const char *path);
/* Leaves them in the folder for the layer. Says why if it fails. */
bool pass_suppressions(const struct suppressions *suppressions, const char *folder);
bool is_suppressed(struct suppressions *suppressions, const json_t *finding);
void release_suppressions(struct suppressions *suppressions);

/* In staged_files.c. The first has the layer write its files in the folder, and the second gives
 * them their names when the program has ended. Both say what is wrong, if anything is. */
bool stage_files(const char *folder, const struct options *options);
bool publish_files(const char *folder, const struct options *options);

struct census {
    json_t *drivers;      /* for each library's path, whether it is one */
    json_t *suspects;     /* for a process's id, why it may be unchecked */
    json_t *first_reason; /* the same for the first with a driver, in case the layer never starts */
    json_t *survivors;    /* the ids of those that have the layer, and have outlived the program */
};

/* In census.c. Looks once at all that the command has started. It starts zeroed. */
void take_census(struct census *census);
/* Also notes the survivors. */
void take_last_census(struct census *census);
void release_census(struct census *census);

/* In watch_report.c. Prints what the layer has left in the folder. */
enum exit_status report_watch(const char *folder, const struct options *options,
                              struct suppressions *suppressions, const struct census *census);

#endif
