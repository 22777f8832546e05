#ifndef OT_PASSES_SPLIT_SORTS_H
#define OT_PASSES_SPLIT_SORTS_H

#include "passes/rewriter.h"

bool ot_split_sort(struct rewriter *rewriter, const struct node *node);

#endif
