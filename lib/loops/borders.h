/* What the splitting of borders shares with the files that prepare for it. */
#ifndef OT_LOOPS_BORDERS_H
#define OT_LOOPS_BORDERS_H

#include "loops/loops.h"

/* Positions that step by at most this have an interior. */
enum { LONGEST_LITERAL_STEP = 4 };

/* In single_lane.c. Whether a vector loop gives the same bits if it takes a position twice, or one
 * lane at a time. */
bool ot_is_same_by_lanes(const struct loops *loops, loop_ref loop);
/* Adds what an operation of such a loop does in its first lane. */
loop_ref ot_add_first_lane(struct loops *loops, struct operation operation);

#endif
