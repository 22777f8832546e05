/* Bounds the history of a queue that keeps touching new regions while nothing synchronizes. */
#ifndef OT_ORDER_COMPACT_H
#define OT_ORDER_COMPACT_H

#include "order/entry_tree.h"

/* The tree holds only reads or only writes. Verdicts stay exact unless more than
 * HISTORY_EXACT_ENTRIES remain. False: out of memory, and no race is lost. */
bool ot_compact_entries(struct entry_tree *tree);

#endif
