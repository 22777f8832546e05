/* How attention runs. A task keeps a block of queries, and streams the keys and values past it with
 * a running softmax, so the scores are never stored. The queries' gradient runs likewise. For the
 * gradient of the keys and values the two sides change places. */
#ifndef OT_SCHEDULE_ATTENTION_H
#define OT_SCHEDULE_ATTENTION_H

#include "graph/attention.h"
#include "schedule/chooser.h"

enum attention_method {
    ATTEND_TILES, /* as matrix products, with a lane or a thread for each kept row */
    ATTEND_ROWS,  /* a CPU's few queries, with lanes along the width */
    ATTEND_MERGE, /* joins the results of the pieces of the keys */
};

struct attention_schedule {
    struct attention_shape shape;
    enum attention_method method;
    int pieces;
    int folded;      /* heads of one group, whose queries interleave as rows: all of them, or 1 */
    int kept;        /* rows in a task */
    int panel;       /* of those, in one product */
    int streamed;    /* rows in a block */
    int lanes;       /* along rows */
    int width_lanes; /* they divide both widths */
    /* A register tile has so many vectors, and rows of scores or of results. */
    int vectors, score_rows, result_rows;
};

/* The elements of each array of the method of tiles. Each comes twice where a gradient needs that.
 */
struct attention_arrays {
    int64_t pitches[2]; /* of the streamed rows of each width */
    int64_t streamed[2], kept[2], sums[2], scores, column;
};

struct attention_arrays ot_attention_arrays(const struct attention_schedule *schedule,
                                            bool is_shared);
/* Into how many pieces the keys are best cut, each for a task of its own. */
int ot_count_attention_pieces(const struct target *target, const struct attention_shape *shape);
double ot_attention_reads(const struct graph *graph, const struct node *node, int position);
void ot_choose_attention(struct chooser *chooser, const struct node *node, void *own);
void ot_print_attention(const void *own, struct text *out);

#endif
