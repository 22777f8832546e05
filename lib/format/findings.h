/* What `check` reports about a program. */
#ifndef OT_FORMAT_FINDINGS_H
#define OT_FORMAT_FINDINGS_H

#include "check/report.h"
#include "format/survey.h"

/* It is put into words only when it is reported. */
struct program_finding {
    enum finding_kind kind;
    uint32_t statement;
    uint32_t other_statement; /* the earlier side of a race, or the free; otherwise NO_INDEX */
    uint32_t subject;         /* an action; for a use after free, one of the program's late uses */
    uint32_t other_action;
};

/* In the order of their lines. */
struct findings {
    const struct survey *survey;
    ARRAY(struct program_finding) list;
};

bool ot_check_program(const struct survey *survey, struct findings *findings);
/* Only the uses after free, which stop a program from running. */
bool ot_check_lifetimes(const struct survey *survey, struct findings *findings);

/* In wording.c. */
bool ot_report_program_finding(struct report *report, const struct survey *survey,
                               const struct program_finding *finding);

#endif
