/* The loops of sorts and searches. */
#ifndef OT_LOOPS_SORT_H
#define OT_LOOPS_SORT_H

#include "loops/node_builder.h"

void ot_build_sort(struct node_builder *builder, const void *own, loop_ref task);
void ot_build_search(struct node_builder *builder, const void *own, loop_ref task);

/* The rest is in search.c. This converts an element to the dtype of the node, as it is compared. */
loop_ref ot_as_compared(struct node_builder *builder, loop_ref element);
/* Whether a comes before b in a rising order. */
loop_ref ot_is_less(struct loops *loops, loop_ref a, loop_ref b);

/* Gives a or b by arithmetic, which no compiler turns into a branch that is taken at random. */
loop_ref ot_choose_index(struct loops *loops, loop_ref condition, loop_ref a, loop_ref b);

/* A binary search for the first index from `low` at which a condition fails, or else `high`. */
struct bisection {
    loop_ref low, high; /* variables */
    loop_ref middle;
};

struct bisection ot_start_bisection(struct loops *loops, loop_ref low, loop_ref high);
/* Gives the index to try, which may be `high` once the search has ended. */
loop_ref ot_bisect(struct loops *loops, struct bisection *bisection);
void ot_narrow_bisection(struct loops *loops, const struct bisection *bisection, loop_ref holds);

#endif
