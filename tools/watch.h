/* The commands that run a program under the OpenCL layer. */
#ifndef TOOLS_WATCH_H
#define TOOLS_WATCH_H

#include "tool.h"

#include <jansson.h>

struct suppression {
    uint32_t line;
    char *words[3]; /* a kind, and one or two patterns; they share the first's memory */
    bool is_used;
};

struct suppressions {
    const char *path;
    ARRAY(struct suppression) list;
};

/* In suppressions.c. Says what is wrong, if anything is. Release them even then. */
bool load_suppressions(struct suppressions *suppressions, const char *path);
bool is_suppressed(struct suppressions *suppressions, const json_t *finding);
void release_suppressions(struct suppressions *suppressions);

/* In staged_files.c. The first has the layer write its files in the folder, and the second gives
 * them their names when the program has ended. Both say what is wrong, if anything is. */
bool stage_files(const char *folder, const struct options *options);
bool publish_files(const char *folder, const struct options *options);

/* In watch_report.c. Prints what the layer has left in the folder. */
enum exit_status report_watch(const char *folder, const struct options *options,
                              struct suppressions *suppressions);

/* Empty if the finding has no such text. */
static inline const char *text_in(const json_t *finding, const char *key)
{
    const char *text = json_string_value(json_object_get(finding, key));
    return text ? text : "";
}

#endif
