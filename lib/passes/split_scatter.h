/* The launches of scatters and of segment reductions. */
#ifndef OT_PASSES_SPLIT_SCATTER_H
#define OT_PASSES_SPLIT_SCATTER_H

#include "passes/rewriter.h"

bool ot_split_scatter(struct rewriter *rewriter, const struct node *node);
/* In split_segments.c. */
bool ot_split_segments(struct rewriter *rewriter, const struct node *recorded);

#endif
