/* How a scan runs. A long axis is cut into pieces, and takes three launches: one finds each piece's
 * total, one scans those, and one scans each piece from the total before it. */
#ifndef OT_SCHEDULE_SCAN_H
#define OT_SCHEDULE_SCAN_H

#include "schedule/chooser.h"
#include "schedule/lines.h"

/* A node's `other` is the length of its pieces, or 0. */
enum scan_phase {
    SCAN_WHOLE,
    SCAN_TOTALS, /* its results have an element for each piece */
    SCAN_PIECES, /* after its operands come the scanned totals */
};

static inline enum scan_phase scan_phase_of(const struct node *node)
{
    return !node->other                               ? SCAN_WHOLE
           : node->operand_count > node->result_count ? SCAN_PIECES
                                                      : SCAN_TOTALS;
}

/* A CPU's task carries so many columns at once. With fewer, memory is fetched ahead less well. */
enum { FEWEST_SCANNED_COLUMNS = 256, MAX_SCANNED_COLUMNS = 1024 };

struct scan_schedule {
    struct size shape[LINE_AXES], piece, pieces;
    int columns; /* in a task */
    int lanes;   /* along the columns, or along the axis if there is one column */
    int threads; /* in a team; each takes `lanes` neighbours along the axis, one by one */
    int chunk;   /* positions that are combined apart from those before, which limits rounding */
};

/* The dtype in which one of a node's results is combined. */
optrace_dtype ot_scan_dtype(const struct graph *graph, const struct node *node, int result);
void ot_choose_scan(struct chooser *chooser, const struct node *node, void *own);
void ot_print_scan(const void *own, struct text *out);

#endif
