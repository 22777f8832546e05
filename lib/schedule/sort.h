/* How a sort runs. A line is cut into runs, each of which one task sorts in fast memory, and each
 * further launch merges pairs of runs. Where only a line's first few elements are wanted, each run
 * keeps that many, and what is kept is cut into runs again. */
#ifndef OT_SCHEDULE_SORT_H
#define OT_SCHEDULE_SORT_H

#include "schedule/chooser.h"
#include "schedule/lines.h"

/* The constants of one launch. Its operands are the values and, unless they are just the positions,
 * their indices. Its results are values, indices or both. */
struct sort_step {
    struct size from[LINE_AXES], to[LINE_AXES];
    struct size kept; /* of each run that is sorted */
    int64_t run;      /* a power of two */
    bool merges, is_descending, gives_values, gives_indices;
};

struct sort_schedule {
    struct sort_step step;
    int threads; /* that sort a run */
    int lanes;   /* in which a CPU loads it */
    /* A task of a merge makes so many chunks of the result in turn, so that no comparison waits for
     * the one before. */
    int chunks, chunk_length;
};

/* The longest run that a task can sort. */
int64_t ot_longest_run(const struct target *target);
/* Bools are compared as bytes. */
static inline optrace_dtype compared_dtype(const struct node *node)
{
    return node->dtype == OPTRACE_BOOL ? OPTRACE_U8 : dtype_computed(node->dtype);
}

void ot_choose_sort(struct chooser *chooser, const struct node *node, void *own);
void ot_print_sort(const void *own, struct text *out);

enum { MAX_INTERLEAVED = 8 };

/* A task looks up some values of one line, or looks at some counts. */
struct search_schedule {
    struct size lines, length, values; /* for each line */
    int halvings;
    int tile;        /* of values */
    int interleaved; /* searches, so that no load waits for the one before */
};

double ot_search_reads(const struct graph *graph, const struct node *node, int position);
void ot_choose_search(struct chooser *chooser, const struct node *node, void *own);
void ot_print_search(const void *own, struct text *out);

#endif
