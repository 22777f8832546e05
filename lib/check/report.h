/* Findings as text for people, as JSON and as SARIF. Each is written as it is added, because a tree
 * of them all could dwarf the program that they are about. */
#ifndef OT_CHECK_REPORT_H
#define OT_CHECK_REPORT_H

#include "check/finding.h"

/* Zeroed, it gives only text. The caller may print and empty `text` at any time. */
struct report {
    bool wants_json, wants_sarif;
    struct text text, json, sarif; /* the last two hold the findings alone */
    size_t count, counts[SEVERITY_COUNT];
};

/* `quote` is lines that show the place, or null. False: out of memory. */
bool ot_report_add(struct report *report, const struct finding *finding, const char *quote);
/* These give a whole file, with the findings so far. */
void ot_report_json(const struct report *report, struct text *out);
/* `failures` is an array of the reasons why something was not checked, or null. */
void ot_report_sarif(const struct report *report, const json_t *failures, struct text *out);
void ot_report_release(struct report *report);

/* In sarif.c. Null when memory has run out. */
json_t *ot_sarif_result(const struct finding *finding);
/* Without the current folder, if the file lies under it. */
const char *ot_shortest_path(const char *path);

#endif
