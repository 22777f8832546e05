#ifndef OT_PASSES_SPLIT_SCANS_H
#define OT_PASSES_SPLIT_SCANS_H

#include "passes/rewriter.h"

bool ot_split_scan(struct rewriter *rewriter, const struct node *node);

#endif
