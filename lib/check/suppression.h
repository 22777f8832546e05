/* A rule that hides findings of the OpenCL layer. */
#ifndef OT_CHECK_SUPPRESSION_H
#define OT_CHECK_SUPPRESSION_H

#include "check/finding.h"

struct suppression {
    const char *kind, *patterns[2]; /* the second may be empty */
};

bool ot_suppression_matches(const struct suppression *rule, const json_t *finding);
/* Writes the line that hides this finding, and as few others as can be. */
void ot_suppression_write(const json_t *finding, struct text *out);

#endif
