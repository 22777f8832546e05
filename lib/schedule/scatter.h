/* How scatters and segment reductions are cut into tasks. A task takes one outer position, one
 * chunk of the length, and one tile of the columns, which are the inner axis. */
#ifndef OT_SCHEDULE_SCATTER_H
#define OT_SCHEDULE_SCATTER_H

#include "graph/scatter.h"
#include "schedule/chooser.h"

enum {
    MAX_COLUMN_TILE = 1024,
    /* A GPU's team stages a chunk of elements, and the results of blocks of them. */
    MAX_STAGED_CHUNK = 2048,
    STAGED_BLOCK = 32,
};

struct column_schedule {
    struct size tile, tiles;
    int lanes;
    bool has_one_step; /* a tile is one vector */
};

struct scatter_schedule {
    struct scatter_step step;
    struct column_schedule columns;
    int lanes; /* along the length */
};

struct segment_schedule {
    struct segment_step step;
    struct column_schedule columns;
    int lanes;        /* along the length */
    int search_steps; /* of the binary search for a chunk's segments */
    bool is_staged;
};

/* In columns.c. Where there are fewer than `wanted` tasks without tiles, it makes more of them. */
struct column_schedule ot_choose_columns(struct chooser *chooser, struct size inner, double tasks,
                                         double wanted);
void ot_print_columns(const struct column_schedule *columns, struct text *out);

/* These two complete a step, for the pass that makes the launches. */
void ot_choose_scatter_method(const struct target *target, optrace_dtype dtype,
                              struct scatter_step *step);
void ot_choose_sorted_chunks(const struct target *target, struct scatter_step *step);
void ot_choose_scatter(struct chooser *chooser, const struct node *node, void *own);
void ot_print_scatter(const void *own, struct text *out);

/* In segments.c. The first completes a step likewise. */
void ot_choose_segment_chunks(const struct target *target, struct segment_step *step);
void ot_choose_segments(struct chooser *chooser, const struct node *node, void *own);
void ot_print_segments(const void *own, struct text *out);

static inline double typical_work(const struct size shape[VIEW_AXES])
{
    return (double)size_hint(shape[AXIS_OUTER]) * (double)size_hint(shape[AXIS_LENGTH]) *
           (double)size_hint(shape[AXIS_INNER]);
}

#endif
