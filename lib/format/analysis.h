/* The questions that `check` and `fix` ask of a survey. Each answer lists actions in their order.
 */
#ifndef OT_FORMAT_ANALYSIS_H
#define OT_FORMAT_ANALYSIS_H

#include "format/survey.h"

/* No two tiles share a byte. */
struct tiles {
    uint32_t count;
    uint32_t *of_action; /* NO_INDEX unless it accesses exactly one whole tile */
};

/* In tiles.c. The caller frees `of_action`, even after a failure. */
bool ot_find_tiles(const struct survey *survey, struct tiles *tiles);

/* In races.c. Finds races that, once repaired, leave none, and of which none is repaired by the
 * rest.
 */
bool ot_find_races(const struct survey *survey, bool with_wide_actions, struct repairs *repairs);

/* In unwritten.c. Finds each buffer's first read of an element that no earlier statement wrote. */
bool ot_find_unwritten_reads(const struct survey *survey, struct action_indices *reads);

/* In fix.c. The source with the missing waits added and, with `prunes`, the needless ones gone. */
bool ot_fix_program(const struct survey *survey, bool prunes, struct text *out);
/* What the statement of an access can call its own stream. */
const char *ot_stream_argument(const struct survey *survey, const struct action *access);

#endif
