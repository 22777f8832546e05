/* What `check` reports about a program. */
#ifndef OT_FORMAT_FINDINGS_H
#define OT_FORMAT_FINDINGS_H

#include "format/survey.h"

enum finding_kind {
    FINDING_USE_AFTER_FREE,
    FINDING_RACE,
    FINDING_POSSIBLE_RACE,
    FINDING_UNRECORDED_EVENT,
    FINDING_UNINITIALIZED_READ,
    FINDING_REDUNDANT_WAIT,
};

struct finding {
    enum finding_kind kind;
    uint32_t statement;
    uint32_t other_statement; /* the earlier side of a race, or the free; otherwise NO_INDEX */
    uint32_t subject;         /* an action; for a use after free, one of the program's late uses */
    uint32_t other_action;
};

/* In the order of their lines. */
struct findings {
    const struct survey *survey;
    ARRAY(struct finding) list;
};

bool ot_check_program(const struct survey *survey, struct findings *findings);
/* Only the uses after free, which stop a program from running. */
bool ot_check_lifetimes(const struct survey *survey, struct findings *findings);

static inline bool finding_is_error(const struct finding *finding)
{
    return finding->kind <= FINDING_RACE;
}

/* In report.c. */
void ot_finding_describe(const struct survey *survey, const struct finding *finding,
                         struct text *out);
bool ot_findings_json(const struct findings *findings, struct text *out);

#endif
